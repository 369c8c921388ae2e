"""The result of a search."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lpmdp.conjectures.problem import CheckedInstance
from lpmdp.display import Block, Result, counted, json_ready
from lpmdp.errors import InputError
from lpmdp.files import PathLike


@dataclass(frozen=True, eq=False, repr=False)
class SearchResult(Result):
    """A proved counterexample, an extremal instance, or an account of what was tried."""

    statement: str
    #: The hypotheses and the space, in words.
    description: str
    maximizing: bool
    #: The counterexample if one was `found`; else the closest or the extremal instance, if any.
    instance: CheckedInstance | None
    tried: int
    #: Those of the instances tried that met the hypotheses.
    met: int
    #: Like the counts, it includes the runs that this one resumed.
    seconds: float
    seed: int
    interrupted: bool
    #: In an exhaustive search: the grid in words, its size, and its points too close to call.
    grid: str = ""
    grid_size: int = 0
    undecided: int = 0
    #: In a random search: how much of the space it reached, in words.
    coverage: str = ""
    #: Whether some instance refuted the conjecture as far as floats could tell.
    seemed_to_fail: bool = False

    @property
    def found(self) -> bool:
        """Whether `instance` refutes the conjecture: provably, unless it has `rounded_in`."""
        return bool(self.instance and self.instance.refutes)

    @property
    def proved(self) -> bool:
        """Whether a whole grid was decided: it has no counterexample, or no larger `value`."""
        is_complete = 0 < self.grid_size == self.tried and not self.undecided
        return is_complete and self.met > 0 and not self.found

    @property
    def value(self) -> Any:
        """The maximised quantity at `instance`: a Fraction, or a float if it is irrational."""
        return self.instance.score.to_number() if self.maximizing and self.instance else None

    def save(self, path: PathLike) -> str:
        """Write `instance` and its certificate. Return a note on how to replay them."""
        if self.instance is None:
            raise InputError("the search has no instance to save. Widen the space or the budget.")
        return self.instance.save(Path(path))

    def blocks(self) -> list[Block]:
        """The conclusion, what was tried, and the instance."""
        how = f"Grid: {self.grid}." if self.grid else f"Seed {self.seed}."
        account = [
            f"Tried {counted(self.tried, 'instance')} in {self.seconds:.1f} s; {self.met:,} met "
            f"the hypotheses. {how}",
            self.description,
        ]
        if self.coverage and self.tried and not self.found:
            account.append(self.coverage)
        if self.interrupted and self.instance:
            account.insert(0, "Interrupted: this is the best so far.")
        if self.grid and self.met and not (self.proved or self.found):
            account.append(
                f"This is no proof for the grid: of its {self.grid_size:,} points, "
                f"{self.grid_size - self.tried:,} were not reached and {self.undecided:,} were "
                "undecided."
            )
        if self.seemed_to_fail and not self.found:
            account.append("Some instances failed in floats, but none of those judged exactly did.")
        closest = [] if self.found or self.maximizing else ["The closest instance:"]
        shown = [*closest, *self.instance.blocks()] if self.instance else []
        return [self._conclusion(), "\n".join(account), *shown]

    def to_dict(self) -> dict[str, Any]:
        """What was tried, and the instance."""
        names = "found", "tried", "met", "coverage", "interrupted", "value", "seconds", "seed"
        return json_ready(
            {
                "claim": self.statement,
                "search": self.description.splitlines(),
                **{name: getattr(self, name) for name in names},
                "proved_on_grid": self.proved,
                "instance": self.instance and self.instance.to_dict(),
            }
        )

    def _conclusion(self) -> str:
        if self.found and self.instance and self.instance.rounded_in:
            return (
                f"Apparent counterexample to {self.statement}. It is not proved, because of "
                f"rounded numbers in {' and '.join(self.instance.rounded_in)}."
            )
        if self.found:
            return f"Counterexample to {self.statement}, proved in exact arithmetic."
        if self.interrupted and not self.tried:
            return f"Nothing was learnt about {self.statement} before the search was stopped."
        if not self.met:
            return (
                f"Nothing was learnt about {self.statement}. No instance met the hypotheses and "
                "gave it a finite value: widen the space, or drop a hypothesis."
            )
        if self.maximizing and self.instance:
            scope = "on the grid" if self.proved else "found"
            return f"The largest {self.statement} {scope} is {self.instance.score.text(mark='~')}."
        if self.maximizing:
            return f"No value of {self.statement} survived rounding to an exact instance."
        if self.proved:
            return f"Proved for this grid: it has no counterexample to {self.statement}."
        return f"No counterexample to {self.statement} was found.\nThat is not a proof."
