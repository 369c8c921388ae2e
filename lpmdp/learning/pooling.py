"""One law of the noise for all (state, action) pairs, from the outcomes that a log shows."""

import os
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lpmdp.arithmetic.arrays import Array, Numbers, frozen
from lpmdp.arithmetic.rationals import mpq
from lpmdp.errors import InputError, located
from lpmdp.formats.columns import Column
from lpmdp.formats.headings import Layout
from lpmdp.formats.labelling import listed_states, read_labels
from lpmdp.formats.layouts import read_grid
from lpmdp.formats.sheets import Sheet
from lpmdp.formats.trajectories import step_table
from lpmdp.learning.logs import LOG, STEPS, EmpiricalModel
from lpmdp.model.labels import Labels
from lpmdp.model.mdp import MDP
from lpmdp.solvers.problem import require_model

_SAMPLES = Layout(("noise",), (*LOG.required, *LOG.optional, "episode", "time"), "noise")


@dataclass(frozen=True, eq=False)
class PooledModel(EmpiricalModel):
    """A model whose noise has the observed frequencies. `counts` has one for each outcome."""

    has_fixed_order = True

    @classmethod
    def of(cls, model: MDP, counts: Array) -> "PooledModel":
        """The dynamics of `model`, with these frequencies."""
        kernel, total = model.kernel, int(counts.sum())
        law = Numbers.read([mpq(count, total) for count in counts.tolist()], "the frequencies")
        entry = np.where(kernel.choices.is_live[kernel.row], kernel.outcome, -1)
        kernel = replace(kernel, weights=law.gathered(entry, 1))
        model = model.replace(kernel=kernel, rewards=model.rewards.relisted(kernel))
        return cls(model, frozen(counts))

    @property
    def visits(self) -> Array:
        """Every sample counts for every row."""
        visits: Array = self.counts.sum() * self.model.choices.is_live
        return visits

    @property
    def state_weights(self) -> Array:
        """See `EmpiricalModel.state_weights`."""
        return ~self.model.choices.is_terminal

    def union_factor(self, n: Array) -> Any:
        """There is one law, and the samples did not decide their own number."""
        return 1

    def ball_radius(self, by_row: Array) -> Any:
        """One radius for all rows. Those of terminal states, never tried, have a larger one."""
        return by_row.min()

    def part(self, counts: Array) -> "PooledModel":
        """The estimate from some of the samples, or from all if that leaves none."""
        return self.of(self.model, counts) if counts.any() else self


def pooled(
    log: Any, model: MDP, discount: Any, sense: str | None, columns: Any, bins: Any
) -> PooledModel:
    """See `lpmdp.fit` for the arguments."""
    require_model(model)
    listing = model.listing
    if not listing.noise or (listing.lengths[model.choices.is_live] < len(model.outcomes)).any():
        raise InputError(
            "pooling needs a model with a noise that has the same outcomes in every pair. Build it "
            "with `MDP.from_dynamics` and `outcomes=`."
        )
    is_file = isinstance(log, str | os.PathLike)
    with located(log) if is_file else nullcontext():
        if is_file or hasattr(log, "columns"):
            counts = _counts_in_table(log, model, columns, bins)
        elif columns or bins is not None:
            raise InputError("a list of samples has no columns or bins. Leave those out.")
        else:
            seen = np.array([model.outcomes.index(w) for w in log], int)
            counts = np.bincount(seen, minlength=len(model.outcomes))
        if not counts.any():
            raise InputError("there is no sample. Log some.")
    # What the model said of its former law is out of date.
    notes = [note for note in model.notes if not note.startswith(("The noise", "Rescaled"))]
    given = {name: x for name, x in (("discount", discount), ("sense", sense)) if x is not None}
    return PooledModel.of(model.replace(ball=None, notes=notes, **given), counts)


def _counts_in_table(log: Any, model: MDP, columns: Any, bins: Any) -> Array:
    layout = _SAMPLES.naming(columns)
    grid = read_grid(log, layout)
    sheet = Sheet.of(grid, layout)
    if "noise" in sheet:
        if bins is not None:
            raise InputError(
                "--bins groups states, and the noise has its own column. Leave it out."
            )
        outcome = _positions(sheet["noise"], model.outcomes)
    elif "state" in sheet:
        sheet = step_table(grid, LOG, columns, bins=bins)
        outcome = _outcomes_of_steps(sheet, model)
    else:
        raise sheet.lacking("noise")
    remedy = f"Write a whole number from 0 to {STEPS:,}."
    times = sheet["count"].whole(STEPS + 1, remedy) if "count" in sheet else None
    return np.bincount(outcome, times, len(model.outcomes)).astype(np.int64)


def _outcomes_of_steps(sheet: Sheet, model: MDP) -> Array:
    """The one outcome by which the model explains each step."""
    state, reached = (_positions(sheet[role], model.states) for role in ("state", "next_state"))
    is_single = len(model.actions) == 1
    action = 0 * state if is_single else _positions(sheet["action"], model.actions)
    sheet["state"].refuse(model.choices.is_terminal[state], "No step starts in a terminal state.")
    rows = model.choices.rows(state, action)
    possible = model.kernel.next_states(rows[:, None], np.arange(len(model.outcomes)))
    fits = possible == reached[:, None]
    sheet["next_state"].refuse(~fits.any(axis=1), "No outcome leads there. Add one to the model.")
    # Leaving such steps out would bias the law, as censored sales understate demand.
    remedy = "Several outcomes lead there. Log the outcome itself, in a column `noise`."
    sheet["next_state"].refuse(fits.sum(axis=1) > 1, remedy)
    return np.asarray(fits.argmax(axis=1))


def _positions(column: Column, labels: Labels) -> Array:
    seen, (codes,) = read_labels([column], labels.noun)
    spelt = listed_states(list(seen), labels)
    found: Array = np.array([labels.index(x) if x in labels else -1 for x in spelt])[codes]
    column.refuse(found < 0, f"The model's {labels.noun}s are {labels}. Add it to those.")
    return found
