"""The kernel and rewards of x′ = f(x, a, w), from the user's functions and the law of w."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.arithmetic.arrays import Array, Numbers, first_true, frozen, offsets, runs
from lpmdp.arithmetic.rationals import rational
from lpmdp.errors import InputError, located
from lpmdp.model.building import Entries, allowed_pairs
from lpmdp.model.choices import Choices
from lpmdp.model.functions import Domain, Function, called, named, record_type, tabulated, unnamed
from lpmdp.model.kernel import SUM_TOLERANCE, Kernel, Noise
from lpmdp.model.labels import Label, Labels, as_meant, plain
from lpmdp.model.rewards import Rewards, simplest_rewards
from lpmdp.model.terminal import refuse_unclear_rewards, terminal_mask

#: (state, action, outcome) triples. Building takes about 50 bytes for each.
TRANSITIONS = 100_000_000
#: Those tried in the search from a start state, which may otherwise never end.
SEARCHED = 2_000_000


def read_law(noise: Any, outcomes: Domain | None) -> tuple[dict[Label, Any], str | None]:
    """`{outcome: probability}` from a mapping, samples or a distribution, and a note on it."""
    if hasattr(noise, "sf"):
        return _discretised(noise, outcomes)
    if hasattr(noise, "iloc"):
        raise InputError(
            "a pandas object could hold probabilities or samples. For probabilities give "
            "`.to_dict()`, and for samples `.to_numpy()`."
        )
    note = None
    if not isinstance(noise, Mapping):
        if isinstance(noise, str) or not isinstance(noise, Iterable):
            raise InputError(
                f"the noise is {noise!r}. Give {{outcome: probability}}, a function of (x, a) that "
                "returns that, a list of samples, or a SciPy distribution."
            )
        counts = Counter(w if hasattr(w, "_fields") else plain(w) for w in noise)
        is_fractional = all(isinstance(w, Real) and 0 <= float(w) < 1 for w in counts)
        if is_fractional and abs(sum(counts.elements()) - 1) <= SUM_TOLERANCE:
            raise InputError(
                "a list is read as samples, but these sum to 1. For probabilities, give "
                "`dict(zip(outcomes, probabilities))`; for samples, {sample: frequency}."
            )
        noise = {w: Fraction(counts[w], counts.total()) for w in _in_order(counts)}
        note = f"The noise has the frequencies of {counts.total():,} samples."
    if not noise:
        raise InputError("the noise has no outcome. Give at least one.")
    if outcomes is None:
        return dict(noise), note
    law = dict.fromkeys(outcomes.arguments, 0)
    return law | {outcomes.argument(outcomes.position(w)): p for w, p in noise.items()}, note


def _discretised(distribution: Any, outcomes: Domain | None) -> tuple[dict[Label, Any], str]:
    labels = outcomes.labels if outcomes else None
    if labels is None or not all(isinstance(w, Real) for w in labels):
        raise InputError("a SciPy distribution needs a range of numbers, as in outcomes=range(11).")
    points = sorted(labels)
    cuts = np.array(points, float)
    cuts = np.concatenate([[-np.inf], (cuts[1:] + cuts[:-1]) / 2, [np.inf]])
    below, above = distribution.cdf(cuts), distribution.sf(cuts)
    # The cdf is near 1 in the upper tail, where its differences would lose their digits.
    masses = np.where(below[1:] < 0.5, np.diff(below), 0 - np.diff(above))
    note = "The noise is its distribution rounded to the nearest outcome, tails included."
    return dict(zip(points, masses.tolist(), strict=True)), note


def _in_order(labels: Iterable[Label]) -> list[Label]:
    """Numbers and vectors ascend. Names stay as they came."""
    listed = list(labels)
    parts = (part for label in listed for part in (label if isinstance(label, tuple) else [label]))
    with suppress(TypeError):
        if all(isinstance(part, Real) for part in parts):
            return sorted(listed)
    return listed


class Dynamics:
    """The arguments of `MDP.from_dynamics` that say how the process moves."""

    def __init__(
        self, actions: Any, noise: Any, outcomes: Any, next_state: Function, allowed: Any
    ) -> None:
        self.actions, self.next_state = Domain(actions, "action"), next_state
        self.noise, self.allowed = noise, allowed
        self.outcomes = None if outcomes is None else Domain(outcomes, "outcome")
        #: The law of all pairs, if they have the same.
        self.shared, note = None, None
        if hasattr(noise, "sf") or not callable(noise):
            with located("the noise"):
                self.shared, note = read_law(noise, self.outcomes)
        self.notes = [note] if note else []

    def law(self, x: Any, a: Any) -> dict[Label, Any]:
        """The law of the noise in one pair."""
        law: dict[Label, Any] = self.shared or called(
            self.noise, "noise", x, a, read=lambda given: read_law(given, self.outcomes)[0]
        )
        return law

    def reachable(self, start: Any, terminal: Any) -> list[Label]:
        """The states that some actions and outcomes lead to, even outcomes of probability 0."""
        if not (self.allowed is None or callable(self.allowed)):
            raise InputError("with a start state, `allowed` must be a function of (x, a).")
        record = type(start) if hasattr(start, "_fields") else None
        ends = [] if terminal is None or callable(terminal) else list(map(plain, terminal))
        queue = [plain(start)]
        seen, tried = {*queue, *ends}, 0

        def moves(x: Any) -> Iterator[Label]:
            for a in self.actions.arguments:
                if self.allowed is None or called(self.allowed, "allowed", x, a):
                    for w in self.law(x, a):
                        yield plain(unnamed(called(self.next_state, "next_state", x, a, w), record))

        for label in queue:
            x = named(label, record)
            if label in ends or (callable(terminal) and called(terminal, "terminal", x)):
                continue
            for y in moves(x):
                tried += 1
                # Or 0.1 + 0.2 and 0.3 would be two states.
                if y not in seen and (y := as_meant(y, label)) not in seen:
                    seen.add(y)
                    queue.append(y)
            remedy = "Keep `next_state` within bounds, or list the states."
            limits.require(tried, SEARCHED, "transitions from the start state", remedy)
        others = [label for label in ends if label != queue[0]]
        return [named(label, record) for label in [*_in_order(queue), *others]]

    def parts(self, states: Domain, reward: Function, terminal: Any) -> tuple[Kernel, Rewards]:
        """The kernel, with an entry for each outcome of each pair, and the entries' rewards."""
        choices = self._choices(states, terminal)
        live = choices.is_live
        state, action = (at[live].astype(np.int32) for at in (choices.state, choices.action))
        outcomes, lengths, outcome, weights = self._laws(states, state, action)
        if self.shared:  # What does not involve the outcome is then computed once for each pair.
            at = state[:, None], action[:, None], outcome[None, : lengths[0]]
        else:
            at = state.repeat(lengths), action.repeat(lengths), outcome
        arguments = list(zip((states, self.actions, outcomes), at, strict=True))
        successor = tabulated(self.next_state, "next_state", arguments, states)
        earned = Numbers.read(tabulated(reward, "reward", arguments), "the rewards", copy=False)
        a, w = self.actions.argument(0), outcomes.argument(0)
        _refuse_lost_payoffs(states, choices, lambda x: reward(x, a, w), terminal, earned)
        kernel = noise_kernel(choices, lengths, Noise(outcomes.labels, outcome), successor, weights)
        return kernel, noise_rewards(earned, kernel)

    def _choices(self, states: Domain, terminal: Any) -> Choices:
        size, count, allowed = len(states.labels), len(self.actions.labels), self.allowed
        limits.require(size * count, TRANSITIONS, "(state, action) pairs", "Use a coarser model.")
        if callable(terminal):
            terminal = tabulated(terminal, "terminal", [(states, np.arange(size))]).astype(bool)
        is_terminal = terminal_mask(states.labels, terminal)
        if callable(allowed):
            pairs = np.flatnonzero(~is_terminal.repeat(count))
            arguments = [(states, pairs // count), (self.actions, pairs % count)]
            pairs = pairs[tabulated(allowed, "allowed", arguments).astype(bool)]
        else:
            pairs = allowed_pairs(allowed, (size, count))
        return Choices.of_pairs(states.labels, self.actions.labels, pairs, is_terminal)

    def _laws(
        self, states: Domain, state: Array, action: Array
    ) -> tuple[Domain, Array, Array, Numbers]:
        """All outcomes; how many each pair has, or all have; their positions and probabilities."""
        pairs = map(states.argument, state), map(self.actions.argument, action)
        laws = [self.shared] if self.shared else list(map(self.law, *pairs))
        if not laws:
            raise InputError("every state is terminal, so no noise is ever drawn.")
        met = list(dict.fromkeys(w for law in laws for w in law))
        outcomes = self.outcomes or Domain(met if self.shared else _in_order(met), "outcome")
        lengths, copies = np.array(list(map(len, laws))), len(state) // len(laws)
        limits.require(lengths.sum() * copies, TRANSITIONS, "transitions", "Use a coarser model.")
        outcome = np.array([outcomes.position(w) for law in laws for w in law], np.int32)
        order = np.lexsort((outcome, np.arange(len(laws)).repeat(lengths)))
        masses = [p for law in laws for p in law.values()]
        weights = Numbers.read(masses, "the probabilities", is_law=True)[order]
        weights = weights.rearranged(lambda array: np.tile(array, copies))
        return outcomes, lengths, np.tile(outcome[order], copies), weights


def _refuse_lost_payoffs(
    states: Domain, choices: Choices, reward: Function, terminal: Any, earned: Numbers
) -> None:
    """A reward that only a terminal state has is meant as its payoff, and would never be paid."""
    ends, amounts = [], []
    for state in np.flatnonzero(choices.is_terminal).tolist():
        with suppress(Exception):  # The formula need not be defined there.
            amounts.append(rational(plain(reward(states.argument(state))) * 1))
            ends.append(state)
    if any(amounts):
        paid = Numbers.read(amounts, "the rewards")
        is_new = ~np.isin(paid.floats, earned.floats)
        refuse_unclear_rewards(states.labels, terminal, np.array(ends)[is_new], paid[is_new])


def start_state(states: Any) -> Any:
    """The start state that stands in place of the list `states`, or None if it is a list."""
    if isinstance(states, Mapping):
        if any(isinstance(x, Iterable) and not isinstance(x, str) for x in states.values()):
            return None
        return record_type(states, "state")(**states)
    if type(states) is tuple and all(isinstance(x, Real) for x in states):
        if len(set(states)) == len(states):
            raise InputError(
                f"the states {states} could be a list, or one state to start from. Write a list in "
                "[brackets], and a start with names for its fields, as in {'stock': 1, 'due': 0}."
            )
        return states
    is_one = isinstance(states, str) or hasattr(states, "_fields")
    return states if is_one or not isinstance(states, Iterable) else None


def from_outcomes(
    labels: tuple[Labels, Labels], entries: Entries, noise: Noise, reward: Numbers, ends: Array
) -> tuple[Kernel, Rewards]:
    """`building.from_entries`, for entries that are outcomes of a noise. `ends` marks states."""
    pair = entries.state.astype(np.int64) * len(labels[1]) + entries.action
    keys = pair * len(noise.outcomes) + noise.outcome
    order = np.argsort(keys, kind="stable")
    order = order[~ends[entries.state[order]]]
    pairs, lengths = np.unique(pair[order], return_counts=True)
    choices, noise = (
        Choices.of_pairs(*labels, pairs, ends),
        Noise(noise.outcomes, noise.outcome[order]),
    )
    kernel = noise_kernel(
        choices, lengths, noise, entries.successor[order], entries.probability[order]
    )
    if (
        entry := first_true((np.diff(kernel.row) == 0) & (np.diff(kernel.outcome) == 0))
    ) is not None:
        raise InputError(f"{kernel.describe(entry)} is listed twice. Merge the two entries.")
    return kernel, noise_rewards(reward[order], kernel)


def noise_kernel(
    choices: Choices, lengths: Array, noise: Noise, successor: Array, weights: Numbers
) -> Kernel:
    """From the entries of the rows that are not terminal. The others become self-loops."""
    live, outcome = choices.is_live, noise.outcome
    counts = np.ones(len(choices), np.int64)
    counts[live] = lengths
    if not live.all():
        entry = _live_entries(choices, counts)
        successor = np.where(
            entry < 0, choices.state.repeat(counts), np.append(successor, 0)[entry]
        )
        outcome, weights = np.append(outcome, 0)[entry], weights.gathered(entry, 1)
    outcome, successor = (frozen(at.astype(np.int32, copy=False)) for at in (outcome, successor))
    start = frozen(offsets(counts))
    return Kernel(choices, start, successor, weights, noise=Noise(noise.outcomes, outcome))


def noise_rewards(earned: Numbers, kernel: Kernel) -> Rewards:
    """From a reward for each entry of the rows that are not terminal."""
    if not kernel.choices.is_live.all():
        earned = earned.gathered(_live_entries(kernel.choices, kernel.lengths), 0)
    return simplest_rewards(earned, kernel)


def _live_entries(choices: Choices, lengths: Array) -> Array:
    """For each entry, its place among those of the rows that are not terminal, or −1."""
    live = choices.is_live
    return runs(np.where(live, offsets(lengths * live)[:-1], -1), lengths)
