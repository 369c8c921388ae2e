"""The answer to a solve, with its evidence."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from itertools import pairwise, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lpmdp.arithmetic.arrays import Array, elementwise, frozen, magnitude, offsets, to_public
from lpmdp.arithmetic.intervals import BITS
from lpmdp.arithmetic.rationals import ROUNDOFF, decimal_exponent, mpq
from lpmdp.bellman.step import Step
from lpmdp.display import (
    Block,
    Result,
    Table,
    column,
    counted,
    error_text,
    json_labels,
    json_ready,
    shown,
)
from lpmdp.errors import InputError
from lpmdp.files import PathLike, write_text
from lpmdp.model.cells import csv_lines, label_cell, number_cell
from lpmdp.model.kernel import Kernel
from lpmdp.model.labels import Label, label_text
from lpmdp.model.mdp import MDP
from lpmdp.model.policy import Policy
from lpmdp.solvers.bracket import FixedPoint
from lpmdp.solvers.policies import decision_text

if TYPE_CHECKING:
    from lpmdp.solvers.problem import RobustProblem

#: Up to this many transitions, a printed solution has the worst law of the noise in each state.
_SHOWN_NOISE = 1_000_000


class RowValues(NamedTuple):
    """The maximised Q of every row at a solution, a bound on the error of each, and their step."""

    q: Array
    errors: Array
    step: Step


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Result, ABC):
    """A value function, a policy, and a bound on the error. Arrays follow `model.states`.

    `q`, `optimal_actions` and `worst_case` need every row solved, which the value does not, so
    they are computed when first asked for. Each criterion has a subclass that says how.
    """

    problem: "RobustProblem"
    #: The solver's own record. Outside solvers/, use `maximised_value` and what follows it.
    fixed_point: FixedPoint
    played: Policy
    method: str
    #: `compiled`, or cvxpy and the solvers that ran.
    backend: str
    #: The linear programs solved through cvxpy.
    cvxpy_steps: int
    bits: int = BITS
    #: Where floats left the answer in doubt, the exact solution that this one rounds.
    unrounded: "Solution | None" = None

    @property
    def model(self) -> MDP:
        """The model that was solved."""
        return self.problem.model

    @cached_property
    def value(self) -> Array:
        """V for each state: floats, or Fractions from an exact solve."""
        value = self._shortened(self.model.sign * self.maximised_value)
        return to_public(self._with_payoffs(value))

    @property
    def maximised_value(self) -> Array:
        """V as steps take it: with costs negated, in floats or `mpq`, and with all its digits."""
        value: Array = self.fixed_point.relative_value + self.fixed_point.offset
        return value

    @property
    def relative_value(self) -> Array:
        """`maximised_value` less a constant, which keeps more digits of its differences."""
        return self.fixed_point.relative_value

    @property
    def value_error(self) -> Any:
        """A bound on the error of `maximised_value`. `error_bound` adds that of shortening it."""
        return self.fixed_point.error

    @property
    def error_history(self) -> tuple[float, ...]:
        """The error bound after each iteration."""
        return self.fixed_point.history

    @property
    def error_bound(self) -> Any:
        """No entry of `value` is further than this from the true one. See `is_proved`."""
        error = self.fixed_point.error
        if not self.is_rational:
            return error
        return Fraction(10) ** (1 - self._decimals) if error else Fraction(0)

    @property
    def is_proved(self) -> bool:
        """False for a `ConvexSet` or an intersection, where `error_bound` is only an estimate."""
        return self.problem.is_proved

    @property
    def is_rational(self) -> bool:
        """Whether the numbers are Fractions: the exact ones, or the centres of enclosures."""
        return self.fixed_point.relative_value.dtype == object

    @property
    def is_exact(self) -> bool:
        """Whether `value` is the true value itself. If not, see `enclosure`."""
        return self.is_rational and not self.fixed_point.error

    @property
    def enclosure(self) -> tuple[Array, Array]:
        """`value` ± `error_bound`, as Fractions below and above the true value in each state."""
        centre = elementwise(lambda x: x if abs(x) == np.inf else Fraction(x), self.value)
        error = Fraction(self.error_bound)
        return frozen(centre - error), frozen(centre + error)

    @property
    def iterations(self) -> int:
        """The number of backups, each of which applies the Bellman operator in every state."""
        return len(self.fixed_point.history)

    @cached_property
    def policy(self) -> tuple[Label, ...]:
        """The action of each state, and None for a terminal one."""
        return self.played.labelled(self.model.choices)

    @property
    def given_policy(self) -> Policy | None:
        """The policy that was evaluated, or None if it was found."""
        return self.played if self.method == "evaluation" else None

    @cached_property
    def budget_shares(self) -> Array:
        """Shape (S, A): the part of its state's budget that `worst_case` spends on each pair."""
        shares = self.best_row_values.step.budget_shares
        if shares is None:
            raise InputError(
                "there is no budget to divide. Solve with a ball that has shared=True."
            )
        shares = shares if self.is_exact else shares.astype(float)
        return to_public(self.model.choices.grid(shares, 0))

    @cached_property
    def q(self) -> Array:
        """Q of shape (S, A). An action that is not allowed gets −∞, or +∞ for costs."""
        if self.unrounded:
            return frozen(self.unrounded.q.astype(float))
        sign, q = self.model.sign, self._shortened(self.row_values.q)
        q = self._with_payoffs(sign * q, self.model.choices.state)
        return frozen(self.model.choices.grid(to_public(q), -sign * np.inf))

    @cached_property
    def optimal_actions(self) -> tuple[tuple[Label, ...], ...]:
        """For each state, the actions whose Q is best, or within the error bound of it."""
        choices, is_tied = self.model.choices, self.is_optimal
        labels = tuple(choices.actions)
        tied = tuple(labels[a] for a in choices.action[is_tied].tolist())
        return tuple(tied[a:b] for a, b in pairwise(offsets(is_tied)[choices.start].tolist()))

    @property
    def has_ties(self) -> bool:
        """Whether the policy was chosen among actions that the error bound cannot tell apart."""
        live_states = np.count_nonzero(~self.model.choices.is_terminal)
        return not self.given_policy and any(
            stage.is_optimal.sum() > live_states for stage in self.each_stage()
        )

    def each_stage(self) -> Iterable["Solution"]:
        """The solution from each stage on: only this one, if it is stationary."""
        return [self]

    @cached_property
    def worst_case(self) -> Kernel:
        """A kernel in the ball that attains every entry of `q`: the best one, under optimism."""
        return self.best_row_values.step.kernel()

    def value_of(self, state: Label) -> Any:
        """V at a state, by its label."""
        return self.value.item(self.model.states.index(state))

    def action_of(self, state: Label) -> Label:
        """The policy at a state, by its label."""
        return self.policy[self.model.states.index(state)]

    def to_frame(self) -> Any:
        """A pandas DataFrame with the columns `state`, `value` and `action`.

        A horizon adds `stage`. A randomised policy adds `probability`, with a line for each action
        played. `attrs` holds the setting and the error bound.
        """
        import pandas as pd

        columns = _columns(self, lambda label: label, None)
        if self.model.choices.is_terminal.any():  # Or the action 1 would become 1.0, beside a NaN.
            columns["action"] = pd.Series(columns["action"], dtype=object)
        frame = pd.DataFrame(columns)
        frame.attrs["setting"] = self.problem.description(self.is_rational)
        frame.attrs[_accuracy_name(self)] = self.error_bound
        return frame

    def to_csv(self, path: PathLike) -> None:
        """Write `to_frame` and the error bound as a .csv or .tsv file. It needs no pandas."""
        require_table(path)
        columns = _columns(self, label_cell, "")
        for name in columns.keys() & {"value", "probability"}:
            columns[name] = map(number_cell, columns[name])
        rows = zip(*columns.values(), repeat(number_cell(self.error_bound)))
        lines = csv_lines(path, [*columns, _accuracy_name(self)], rows)
        write_text(path, "\n".join(lines) + "\n")

    @property
    def is_stationary(self) -> bool:
        """Whether values and policies are the same at all times, and so have no stage."""
        return True

    def model_at(self, stage: int) -> MDP:
        """The model of one stage."""
        return self.model

    def stages(self) -> tuple[Array, Sequence[Policy]]:
        """A row of values and a policy for each stage. Without a horizon, one serves for all."""
        return self.value[None], [self.played]

    @cached_property
    @abstractmethod
    def row_values(self) -> RowValues:
        """Every row solved at this solution."""

    @property
    def best_row_values(self) -> RowValues:
        """`row_values`, from the exact solution if this one only rounds it."""
        return (self.unrounded or self).row_values

    def rounded(self) -> "Solution":
        """This exact solution in floats. Its policy, ties and worst case stay the exact ones."""
        point, values = self.fixed_point, self.stages()[0].astype(float)
        size = magnitude(np.nan_to_num(values, posinf=0, neginf=0))
        error = float(point.error) + 2 * ROUNDOFF * size
        point = point._replace(
            relative_value=point.relative_value.astype(float), offset=0.0, error=error
        )
        return replace(self, fixed_point=point, unrounded=self)

    @cached_property
    def is_optimal(self) -> Array:
        """For each row, whether its Q is the best of its state, or within the error of it.

        Under a shared set nature makes Qs tie, so the optimal rows are those that are played.
        """
        if self.problem.is_shared and not self.given_policy:
            choices = self.model.choices
            return np.isin(np.arange(len(choices)), self.played.rows) & choices.is_live
        choices, (q, errors, _) = self.model.choices, self.best_row_values
        return np.asarray(choices.may_be_best(q, errors) & choices.is_live)

    def __getstate__(self) -> dict[str, Any]:
        return {name: part for name, part in vars(self).items() if name != "row_values"}

    @cached_property
    def _decimals(self) -> int:
        """The places to which an enclosure's centre is rounded.

        The error is at most 9 units of the last place, so with the rounding it stays below 10.
        """
        return decimal_exponent(9 / self.fixed_point.error)

    def _with_payoffs(self, values: Array, state: Any = slice(None)) -> Array:
        """`values`, whose last axis runs over `state`, with terminal states free of rounding."""
        payoffs = self.model.payoffs.of(self.is_rational)
        return np.where(self.model.choices.is_terminal[state], payoffs[state], values)

    def _shortened(self, values: Array) -> Array:
        """The centre of an enclosure needs no more digits than are right."""
        if self.is_exact or not self.is_rational:
            return values + 0  # A copy, and no float −0.
        scale = mpq(10) ** self._decimals
        return elementwise(lambda x: x if abs(x) == np.inf else round(x * scale) / scale, values)

    def cells(self, values: Array, *, is_bounded: bool = True) -> list[str]:
        """Values for a table. An enclosure's centre is a decimal marked `~`, never a fraction."""
        if self.is_exact or not self.is_rational:
            return column(values.tolist(), float(self.error_bound) if is_bounded else None)
        places = max(self._decimals, 0)
        return [
            str(x) if abs(x) == np.inf else f"~{Decimal(f'{mpq(x) * 10**places}e-{places}'):f}"
            for x in values
        ]

    def accuracy(self) -> str:
        """How the answer was found and how far it can be trusted, in words."""
        if self.is_exact:
            return "Exact, in rational arithmetic."
        if self.is_rational:
            cause = "some costs are irrational"
            if self.problem.is_shared and not self.given_policy:
                cause = "under a shared budget that can be irrational, or very long"
            return (
                f"An enclosure, not the exact value, because {cause}: each true value is within "
                f"1e{1 - self._decimals:+03} of the one shown."
            )
        if self.unrounded:
            return (
                "Floats left the answer in doubt, so it was finished in rational arithmetic and "
                f"then rounded. Error at most {error_text(self.error_bound)}."
            )
        effort = counted(self.iterations, "iteration")
        if self.cvxpy_steps:
            effort += f", {counted(self.cvxpy_steps, self.problem.program_noun)}"
        method = self.method.replace("-", " ")
        error, how = error_text(self.error_bound), f"{method}, {self.backend}: {effort}"
        if self.is_proved:
            return f"Error at most {error} ({how})."
        return f"Error estimated at {error} from the solver's residuals, not proved ({how})."

    def blocks(self) -> list[Block]:
        """The setting, a row for each state, and the accuracy."""
        states, indices = self.model.states, shown(len(self.model.states))
        numbers = self._number_columns(indices)
        words = self._action_columns(indices) | self._noise_column(indices)
        columns = {"state": map(states.text, indices), **numbers, **words}
        table = Table.of_columns(columns, "l" + "r" * len(numbers) + "l" * len(words), indices)
        return [self.problem.description(self.is_rational), table, self.accuracy()]

    def _number_columns(self, indices: list[int]) -> dict[str, list[str]]:
        return {self.problem.criterion.value_word(self.model): self.cells(self.value[indices])}

    def _action_columns(self, indices: list[int]) -> dict[str, list[str]]:
        columns = {"action": [decision_text(self.policy[s]) for s in indices]}
        if len(indices) == len(self.value) and not (self.given_policy or self.problem.is_shared):
            others = [
                ", ".join(label_text(action) for action in tied if action != played)
                for tied, played in zip(self.optimal_actions, self.policy, strict=True)
            ]
            if any(others):
                columns["tied with"] = others
        return columns

    def _noise_column(self, indices: list[int]) -> dict[str, list[str]]:
        """Nature's law of the noise, if any, for the action played in each of these states."""
        listing, (rows, mixture) = self.model.listing, self.played
        if not (listing.noise and self.problem.sets) or len(listing.successor) > _SHOWN_NOISE:
            return {}
        start, law = mixture.start if mixture else range(len(rows) + 1), self._law_text
        laws = [" | ".join(map(law, rows[start[s] : start[s + 1]])) for s in indices]
        return {self._law_heading: laws}

    def to_dict(self, details: bool = False) -> dict[str, Any]:
        """The value, the policy and their accuracy. `details` adds Q and the worst-case kernel."""
        model = self.model
        data = {
            "setting": self.problem.description(self.is_rational).splitlines(),
            "states": json_labels(model.states),
            "value": self.value,
            "policy": json_labels(self.policy),
            "error_bound": self.error_bound,
            "error_bound_proved": self.is_proved,
            "exact": self.is_exact,
            "backend": self.backend,
            "iterations": self.iterations,
            "cvxpy_steps": self.cvxpy_steps,
        }
        if self.is_rational and not self.is_exact:
            data["enclosure"] = list(zip(*self.enclosure, strict=True))
        if details:
            rows = zip(model.choices.state, model.choices.action, strict=True)
            pairs = [(model.states[s], model.actions[a]) for s, a in rows]
            laws = (json_labels([*pair, self.worst_case.law(*pair)]) for pair in pairs)
            data["actions"], data["q"] = json_labels(model.actions), self.q
            if self.best_row_values.step.budget_shares is not None:
                data["budget_shares"] = self.budget_shares
            data["optimal_actions"] = [json_labels(tied) for tied in self.optimal_actions]
            data["worst_case"] = [
                dict(zip(("state", "action", "next"), law, strict=True)) for law in laws
            ]
            if model.listing.noise:
                for record, pair in zip(data["worst_case"], pairs, strict=True):
                    (record["noise"],) = json_labels([self.worst_case.outcome_law(*pair)])
        return json_ready(data)

    def choice_table(self) -> Table:
        """Q and the worst-case law of each (state, action)."""
        choices, rows = self.model.choices, shown(len(self.model.choices), 200)
        state, action = choices.state[rows], choices.action[rows]
        table = choices.columns(rows) | {
            "Q": self.cells(self.q[state, action]),
            self._law_heading: list(map(self._law_text, rows)),
        }
        if self.best_row_values.step.budget_shares is not None:
            table["budget share"] = column(self.budget_shares[state, action].tolist())
        return Table.of_columns(table, "llrlr"[: len(table)], rows)

    def _law_text(self, row: int) -> str:
        """The fractions of a reply to an enclosure are not the true ones, so they are not shown."""
        return self.worst_case.law_text(row, rounded=not self.is_exact)

    @property
    def _law_heading(self) -> str:
        case = "best" if self.problem.is_optimistic else "worst"
        return f"{self.model.listing.outcome_word} in the {case} case"


def require_table(path: PathLike) -> None:
    """Refuse a file name that `to_csv` cannot write. Commands ask before they solve."""
    if Path(path).suffix.lower() not in (".csv", ".tsv"):
        raise InputError(f"{path}: a solution is written as a table. End the name in .csv or .tsv.")


def _accuracy_name(solution: Solution) -> str:
    return "error_bound" if solution.is_proved else "error_estimate"


def _columns(solution: Solution, cell: Callable[[Label], Any], no_action: Any) -> dict[str, Any]:
    """A line for each action played in each state and stage, with labels as `cell` makes them."""
    choices, (values, policies) = solution.model.choices, solution.stages()
    played = [solution.model_at(t).choices.pairs[policy.rows] for t, policy in enumerate(policies)]
    stage = np.repeat(np.arange(len(policies)), [len(pairs) for pairs in played])
    state, action = np.divmod(np.concatenate(played), len(choices.actions))
    action[choices.is_terminal[state]] = -1
    states, actions = list(map(cell, choices.states)), [*map(cell, choices.actions), no_action]

    columns: dict[str, Any] = {} if solution.is_stationary else {"stage": stage.tolist()}
    columns["state"] = [states[s] for s in state.tolist()]
    columns["value"] = values[stage, state].tolist()
    columns["action"] = [actions[a] for a in action.tolist()]
    if any(policy.mixture for policy in policies):
        columns["probability"] = [p for policy in policies for p in policy.probabilities()]
    return columns
