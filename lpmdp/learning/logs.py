"""From a log of observed steps to the empirical model, with a stated rule for what it lacks."""

import os
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array, Numbers, frozen, offsets
from lpmdp.arithmetic.rationals import format_exact, mpq
from lpmdp.display import counted
from lpmdp.errors import InputError, located, one_of
from lpmdp.formats.assembling import TransitionTable, require_discount, some
from lpmdp.formats.headings import Layout
from lpmdp.formats.sheets import Sheet
from lpmdp.formats.tables import marked_terminal, read_listing
from lpmdp.formats.trajectories import step_table
from lpmdp.model import building
from lpmdp.model.kernel import Kernel
from lpmdp.model.mdp import MDP
from lpmdp.model.rewards import Rewards

#: The most that the counts of a log may add up to. `_frequencies` multiplies two of them.
STEPS = 10**9
LOG = Layout(
    ("state", "action", "next_state"),
    ("reward", "cost", "terminated", "count", "probability"),
    "state, action, next_state, reward",
)


@dataclass(frozen=True, eq=False)
class EmpiricalModel:
    """A model whose laws are observed frequencies, and how often each transition was seen."""

    model: MDP
    #: Parallel to the entries of the model's kernel.
    counts: Array

    @property
    def visits(self) -> Array:
        """How often each row of the model was tried."""
        return np.add.reduceat(self.counts, self.model.kernel.start[:-1])

    @property
    def state_weights(self) -> Array:
        """How much each state counts in a mean value."""
        return np.add.reduceat(self.visits, self.model.choices.start[:-1])

    @property
    def has_fixed_order(self) -> bool:
        """Whether the outcomes' order is independent of the data. A log orders names itself."""
        return self.model.states.ids or self.model.states.coordinates is not None

    def union_factor(self, n: Array) -> Any:
        """S·A·n·(n + 1), which covers every row and every n: in a trajectory n is random too."""
        return len(self.model.states) * len(self.model.actions) * n * (n + 1)

    def ball_radius(self, by_row: Array) -> Any:
        """A radius for each row, as a ball takes it."""
        return self.model.choices.grid(by_row * self.model.choices.is_live, 0)

    def part(self, counts: Array) -> "EmpiricalModel":
        """The estimate from some of the steps. A row left with none keeps all of its own."""
        model, whole = self.model, self.model.kernel
        is_empty = np.add.reduceat(counts, whole.start[:-1]) == 0
        counts = np.where(is_empty[whole.row], self.counts, counts)
        kept = np.flatnonzero((counts > 0) | is_empty[whole.row])
        row, weights = whole.row[kept], np.maximum(counts[kept], 1)
        kernel = Kernel(
            whole.choices,
            frozen(offsets(np.bincount(row))),
            frozen(whole.successor[kept]),
            Numbers(frozen(weights / np.bincount(row, weights)[row])),
        )
        rewards = replace(model.rewards, values=Numbers(model.rewards.values.floats))
        rewards = rewards.relisted(kernel, kept)
        return EmpiricalModel(model.replace(kernel=kernel, rewards=rewards), counts[kept])


def estimate(
    log: Any, discount: Any, sense: str | None, states: Any, terminal: Any, **reading: Any
) -> EmpiricalModel:
    """See `lpmdp.fit` for the arguments."""
    is_file = isinstance(log, str | os.PathLike)
    with located(log) if is_file else nullcontext():
        require_discount(discount)
        sheet = step_table(log, LOG, **reading)
        steps, own_sense, is_terminal, payoffs = _read_steps(sheet, states, terminal)
        sense = one_of(sense or own_sense, ("max", "min"), "sense")
        kernel, rewards, counts = _empirical(steps, is_terminal, sense)
        name = Path(log).stem if is_file else "fitted"
        settings = {"payoffs": payoffs, "sense": sense, "name": name, "notes": steps.notes}
        model = MDP.from_parts(kernel, rewards, discount, **settings)
    return EmpiricalModel(model, frozen(counts))


def _read_steps(
    sheet: Sheet, states: Any, terminal: Any
) -> tuple[TransitionTable, str, Array, Any]:
    """The steps, each weighted by how often it was seen; the sense; terminal states; payoffs."""
    seen = np.ones(len(sheet["state"].cells))
    if "count" in sheet:
        seen = sheet["count"].whole(STEPS + 1, f"Write a whole number from 0 to {STEPS:,}.")
        limits.require(seen.sum(), STEPS, "steps", "Use a part of the log.")
        if not seen.any():
            raise InputError("every count is 0. Log some steps.")
        if len(seen) >= 20 and np.mean(np.diff(seen) == 1) > 0.75:
            raise InputError(
                "the counts go up by one from row to row, as if they numbered the steps. If so, "
                "head that column `step`. If they say how often a row was seen, reorder the rows."
            )
        sheet, seen = sheet.only(np.flatnonzero(seen)), seen[seen > 0].astype(float)
    steps, sense = read_listing(sheet, Numbers(seen), states)
    if "count" in sheet:
        steps.notes.append("Took each row as many times as its `count` says.")
    _refuse_lookalikes(sheet, steps)
    size = len(steps.states) * len(steps.actions)
    remedy = "Group nearby states with --bins (in Python, bins=), or use fewer actions."
    limits.require(size, limits.STATES, "pairs of a state and an action", remedy)
    if states is None and seen.sum() >= 20 and len(steps.states) > 0.75 * seen.sum():
        raise InputError(
            f"its {seen.sum():,.0f} steps visit {len(steps.states):,} states, so few are seen "
            "twice. Group raw readings with, for example, --bins 5 (in Python, bins=); or, if "
            "these are the states, list them with --states."
        )
    is_terminal, payoffs = marked_terminal(sheet, steps, terminal, is_log=True)
    if is_terminal[steps.entries.state].all():
        raise InputError("every step starts in a terminal state. Log some that do not.")
    if "probability" in sheet:
        if "count" not in sheet and len(steps.merged()[2]) == len(seen):
            raise InputError(
                "it has probabilities and no repeated step, like a transition table. Give it to "
                "`lpmdp solve` as it is; or, if its rows are observed steps, remove that column."
            )
        steps.notes.append("Ignored the column of probabilities.")
    return steps, sense, is_terminal, payoffs


def _empirical(
    steps: TransitionTable, is_terminal: Array, sense: str
) -> tuple[Kernel, Rewards, Array]:
    """The observed frequencies and mean rewards, and the count of each entry of the kernel."""
    seen, reward, source = steps.merged()
    if (reward.floats != steps.reward.floats[source]).any():
        steps.notes.append("Where one transition earned different amounts, took their mean.")
    # The worst that any step was seen to earn; where episodes end, 0 may be worse still.
    sign = 1 if sense == "max" else -1
    worst = steps.reward[[int(np.argmin(sign * steps.reward.floats))]]
    if is_terminal.any() and sign * worst.floats[0] > 0:
        worst = Numbers(np.zeros(1))
    is_unknown = steps.is_idle & ~is_terminal
    seen, reward = _with_loops(seen, reward, is_unknown, len(steps.actions), worst)

    kernel, rewards = building.from_entries(steps.states, steps.actions, seen, reward, is_terminal)
    counts = kernel.weights.floats.astype(np.int64) * kernel.choices.is_live[kernel.row]
    kernel = replace(kernel, weights=_frequencies(np.maximum(counts, 1), kernel.start))
    rewards = rewards.relisted(kernel)

    if untried := len(steps.states) * len(steps.actions) - len(kernel.choices):
        steps.notes.append(f"Forbade {counted(untried, 'pair')} of state and action never tried.")
    if is_unknown.any():
        steps.notes.append(
            f"No step starts from {counted(int(is_unknown.sum()), 'state')}: "
            f"{some(steps.states, is_unknown)}. There every action stays for ever at the worst "
            f"{'reward' if sign > 0 else 'cost'} seen, {format_exact(worst.exact[0])}. If "
            "episodes end there, add --terminal STATE."
        )
    return kernel, rewards, counts


def _refuse_lookalikes(sheet: Sheet, steps: TransitionTable) -> None:
    """Refuse `Keep` beside `keep`. Unlike a table, a log has no sums that would show the typo."""
    state, action, successor, _ = steps.entries
    for labels, columns in (
        (steps.states, {"state": state, "next_state": successor}),
        (steps.actions, {"action": action}),
    ):
        for pair in steps.lookalikes[labels.noun]:
            uses = [sum((codes == i).sum() for codes in columns.values()) for i in pair]
            usual, rare = pair if uses[0] >= uses[1] else pair[::-1]
            remedy = f"Other rows have {labels[usual]!r}. Spell them alike, or clearly apart."
            for role, codes in columns.items():
                sheet[role].refuse(codes == rare, remedy)


def _with_loops(
    seen: building.Entries, reward: Numbers, is_unknown: Array, actions: int, worst: Numbers
) -> tuple[building.Entries, Numbers]:
    """Give every action of the unknown states a self-loop, seen 0 times, that earns `worst`."""
    if not is_unknown.any():
        return seen, reward
    state = np.repeat(np.flatnonzero(is_unknown), actions)
    entries = building.Entries(
        np.append(seen.state, state),
        np.append(seen.action, np.arange(len(state)) % actions),
        np.append(seen.successor, state),
        Numbers(np.append(seen.probability.floats, np.zeros(len(state)))),
    )
    loops = worst[np.zeros(len(state), dtype=int)]
    is_exact = not (reward.are_decimals and worst.are_decimals)
    given = np.append(reward.exact, loops.exact) if is_exact else None
    return entries, Numbers(np.append(reward.floats, loops.floats), given)


def _frequencies(counts: Array, start: Array) -> Numbers:
    """Each count over the total of its row, as an exact fraction. Few of them are distinct."""
    totals = np.repeat(np.add.reduceat(counts, start[:-1]), np.diff(start))
    base = int(totals.max()) + 1
    distinct, codes = np.unique(counts * base + totals, return_inverse=True)
    fractions = np.array([mpq(*divmod(key, base)) for key in distinct.tolist()], dtype=object)
    return Numbers(frozen(counts / totals), frozen(fractions[codes]))
