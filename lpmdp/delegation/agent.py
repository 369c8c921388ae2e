"""The agent, for a loop that the user runs or for a trace in a world of the problem."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from lpmdp.arithmetic.rationals import fraction, mpq
from lpmdp.delegation import routine
from lpmdp.delegation.problem import Problem
from lpmdp.display import Block, Result, Table, json_labels, json_ready
from lpmdp.errors import InputError, located
from lpmdp.model.labels import Label, label_text


class Decision(NamedTuple):
    """What the agent did in one step, and why."""

    #: The action to execute: the agent's own, or the advisor's.
    action: Label
    delegated: bool
    #: The hypothesis drawn for this period, and the action that its policy proposed.
    sampled: Label
    proposed: Label
    #: The hypotheses still held whose advisor never plays the proposal, so that it may be a trap.
    objectors: tuple[Label, ...]
    #: Those whose advisor plays it with probability above ε, so that it may be the best action.
    supporters: tuple[Label, ...]

    @property
    def reason(self) -> str:
        """The decision in words."""
        proposal = f"action {label_text(self.proposed)}"
        if not self.objectors:
            return f"played {proposal}: no hypothesis objects"
        doubt = f"{proposal} may be a trap under {', '.join(map(label_text, self.objectors))}"
        if not self.delegated:
            return f"played action {label_text(self.action)} instead: {doubt}"
        if not self.supporters:
            return f"delegated: {doubt}, and no action is safe under every hypothesis"
        return (
            f"delegated: {doubt}, or the best under {', '.join(map(label_text, self.supporters))}"
        )


class Agent:
    """Posterior sampling that hands the choice to an advisor when its action may be a trap.

    Call `act` and `observe` in turn. With `exact`, beliefs are Fractions. With `knowing`, the name
    of the true hypothesis, it is the idealised agent of the proofs.

    >>> from lpmdp import delegation
    >>> agent = Agent(delegation.load("doors"))
    >>> agent.act(0, advisor=lambda state: 1).delegated
    True
    >>> agent.observe(1)
    >>> agent.posterior
    {0: 0.0, 1: 1.0}
    """

    def __init__(
        self,
        problem: Problem,
        *,
        seed: int | np.random.Generator = 0,
        exact: bool = False,
        knowing: Label = None,
    ) -> None:
        problem.require_sane()
        self.problem, self.steps, self.delegations = problem, 0, 0
        self._exact, self._tables = exact, problem.tables(exact)
        self._random = np.random.default_rng(seed)
        self._strategy = routine.AGENT if knowing is None else routine.IDEALISED
        self._truth = 0 if knowing is None else problem.names.index(knowing)
        count, listing, choices = len(problem.names), problem.transitions, problem.choices
        self._belief = [mpq(1, count) if exact else 1 / count] * count
        self._posterior = list(self._belief)
        self._held, self._dropped, self._sampled = (1 << count) - 1, 0, 0
        #: The state, proposal, output and action of a step whose outcome is still to come.
        self._pending: tuple[int, int, int, int] | None = None
        self._names, actions = tuple(problem.names), tuple(choices.actions)
        self._action = [actions[a] for a in choices.action.tolist()]
        pairs = zip(listing.row.tolist(), listing.successor.tolist(), strict=True)
        self._transition = {pair: entry for entry, pair in enumerate(pairs)}

    @property
    def posterior(self) -> dict[Label, Any]:
        """Z, the belief from which hypotheses are drawn. It learns from every step."""
        return self._labelled(self._posterior)

    @property
    def routine_belief(self) -> dict[Label, Any]:
        """ζ, the belief that decides when to delegate. It learns from the advisor alone."""
        return self._labelled(self._belief)

    def act(self, state: Label, advisor: Callable[[Label], Label]) -> Decision:
        """Choose the action in `state`. `advisor(state)` is called only to delegate."""
        if self._pending is not None:
            raise InputError("the last action has no outcome yet. Call `observe(next_state)`.")
        tables, choices = self._tables, self.problem.choices
        s, held = choices.states.index(state), self._held
        if self.steps % self.problem.period == 0:
            uniform = self._random.random()
            self._sampled = routine.draw(self._posterior, 0, len(self._names), uniform)
        proposed = int(tables.policy[self._sampled, s])
        executed = output = routine.decide(
            tables, self._strategy, self._truth, held, self._dropped, s, proposed
        )
        if output == routine.DELEGATE:
            answer = advisor(state)
            with located("the advisor's answer"):
                executed = choices.row(state, answer)
            self.delegations += 1
        self._pending = s, proposed, output, executed
        if self._strategy == routine.IDEALISED and self._dropped >> self._truth & 1:
            held = 1 << self._truth
        return Decision(
            self._action[executed],
            output == routine.DELEGATE,
            self._names[self._sampled],
            self._action[proposed],
            self._members(held & ~int(tables.played[proposed])),
            self._members(held & int(tables.favoured[proposed])),
        )

    def observe(self, next_state: Label) -> None:
        """Learn from the state to which the last action led."""
        if self._pending is None:
            raise InputError("there is no action to learn from. Call `act(state, advisor)` first.")
        *_, output, executed = self._pending
        successor = self.problem.choices.states.index(next_state)
        transition = self._transition.get((executed, successor), -1)
        memory = self._posterior, self._held, self._dropped
        routine.weigh_step(
            self._tables, self._strategy, self._truth, *memory, *self._pending, transition
        )
        if output == routine.DELEGATE:
            self._held, self._dropped = routine.hear_advisor(
                self._tables, self._belief, self._dropped, executed
            )
        self._pending = None
        self.steps += 1

    def _members(self, mask: int) -> tuple[Label, ...]:
        return tuple(name for k, name in enumerate(self._names) if mask >> k & 1)

    def _labelled(self, belief: list[Any]) -> dict[Label, Any]:
        return dict(zip(self._names, map(fraction if self._exact else float, belief), strict=True))


def trace(problem: Problem, truth: Label, seed: int = 0) -> Iterator[tuple[Label, Decision]]:
    """Each state and the agent's decision there, without end, when hypothesis `truth` is true."""
    world, choices = problem.worlds[problem.names.index(truth)], problem.choices
    random = np.random.default_rng(seed)
    agent, state, kernel = Agent(problem, seed=random), problem.start, world.kernel
    advice, law = world.true_advice.astype(float), kernel.probabilities()

    def advisor(state: Label) -> Label:
        s = choices.states.index(state)
        row = routine.draw(advice, choices.start[s], choices.start[s + 1], random.random())
        return choices.actions[choices.action[row]]

    while True:
        decision = agent.act(state, advisor)
        yield state, decision
        row = choices.row(state, decision.action)
        entry = routine.draw(law, kernel.start[row], kernel.start[row + 1], random.random())
        state = choices.states[kernel.successor[entry]]
        agent.observe(state)


class Trace(Result):
    """The first `count` steps of a `trace`."""

    def __init__(self, problem: Problem, truth: Label, count: int, seed: int) -> None:
        self.problem, self.truth = problem, truth
        self.steps = list(islice(trace(problem, truth, seed), count))

    def blocks(self) -> list[Block]:
        """The setting, and each decision with its reason."""
        rows = [
            [str(n), *map(label_text, (state, decision.sampled, decision.action)), decision.reason]
            for n, (state, decision) in enumerate(self.steps)
        ]
        table = Table(["step", "state", "drawn", "action", ""], rows, "rllll")
        return [*self.problem.blocks(), f"The truth is {label_text(self.truth)}.", table]

    def to_dict(self) -> dict[str, Any]:
        """The same."""
        steps = [
            {"state": json_labels([state])[0], **decision._asdict(), "reason": decision.reason}
            for state, decision in self.steps
        ]
        return self.problem.to_dict(exact=False) | json_ready({"truth": self.truth, "steps": steps})
