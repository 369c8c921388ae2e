"""The file from which a long search resumes: its tally after the last whole round."""

import json
import time
from hashlib import sha256
from pathlib import Path

from lpmdp import __version__
from lpmdp.arithmetic.rationals import fraction_text, rational
from lpmdp.conjectures.running.rounds import Best, Plan, Tally
from lpmdp.errors import InputError, located
from lpmdp.files import PathLike, read_text, write_text
from lpmdp.model.parameters import number, whole

_FORMAT = 1
_COUNTS = ("rounds", "tried", "met", "undecided")
_SECONDS_APART = 2.0


class Checkpoint:
    """Holds the latest tally, and writes it to `path`, if there is one, every few seconds."""

    def __init__(self, path: PathLike | None, plan: Plan) -> None:
        self._path, self._plan = path, plan
        makeup = "" if path is None else plan.subject.fingerprint()
        self._search = {
            "conjecture": plan.subject.statement,
            "space": plan.subject.description(),
            "function or model": sha256(makeup.encode()).hexdigest()[:12],
            "seed": plan.seed,
            "grid": plan.grid,
            "version of lpmdp": __version__,
        }
        self.tally, self._began = Tally(), time.monotonic()
        if path is not None and Path(path).exists() and Path(path).stat().st_size:
            with located(path):
                self.tally = self._read(read_text(path))
        self.write()  # A path that cannot be written should fail now, not hours later.

    @property
    def seconds(self) -> float:
        """The time spent on the search, in this run and the earlier ones."""
        return time.monotonic() - self._began

    def keep(self, tally: Tally) -> None:
        """Take the tally of more rounds."""
        self.tally = tally
        if time.monotonic() > self._due:
            self.write()

    def write(self) -> None:
        """Write the file now."""
        self._due = time.monotonic() + _SECONDS_APART
        if self._path is not None:
            best = self.tally.best
            data = {"format": _FORMAT, "search": self._search, "seconds": self.seconds}
            data |= {name: getattr(self.tally, name) for name in _COUNTS}
            data["best"] = best and [fraction_text(best.score), best.place, best.genes]
            write_text(self._path, json.dumps(data, indent=1) + "\n")

    def _read(self, text: str) -> Tally:
        try:
            data = json.loads(text)
            version, search = data["format"], dict(data["search"])
            if version == _FORMAT and search == self._search:
                rounds, tried, met, undecided = (whole(data[name], name, 0) for name in _COUNTS)
                self._began -= float(number(data["seconds"], "seconds", 0))
                best = data["best"] and self._best(*data["best"])
                return Tally(rounds, tried, met, undecided, best or None)
        except (ValueError, TypeError, LookupError, RecursionError):
            raise InputError(
                "this is not the saved state of a search. Give --resume another file name."
            ) from None
        if version != _FORMAT:
            raise InputError(f"it has format {version!r}, not {_FORMAT}. Upgrade lpmdp.")
        name = next((key for key in self._search if search.get(key) != self._search[key]), "search")
        raise InputError(
            f"it was saved with another {name}: {search.get(name)!r}. Repeat that search, or "
            "give --resume another file name."
        )

    def _best(self, score: str, index: int, genes: list[float]) -> Best:
        subject, grid = self._plan.subject, self._plan.grid
        places = subject.grid(grid)[0] if grid else subject.shapes
        index = whole(index, "index", 0, len(places) - 1)
        if len(genes) != (0 if grid else subject.shapes[index]):
            raise ValueError
        return Best(rational(score), index, tuple(float(number(g, "gene", 0, 1)) for g in genes))
