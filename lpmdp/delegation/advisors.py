"""The check that an advisor is sane, and the reference policy that it is measured against."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from lpmdp.arithmetic.arrays import Array, first_true
from lpmdp.arithmetic.rationals import Rational, format_exact, fraction, mpq
from lpmdp.arithmetic.reading import meant
from lpmdp.delegation.traps import audit, optimum
from lpmdp.delegation.values import Valuation, row_probabilities
from lpmdp.display import Block, Result, counted, json_ready, number
from lpmdp.errors import InputError
from lpmdp.model.choices import Choices
from lpmdp.model.labels import Label
from lpmdp.model.mdp import MDP


@dataclass(frozen=True, repr=False)
class AdvisorCheck(Result):
    """Whether an advisor never plays a trap, and plays the reference action often enough."""

    #: None if that turns on a loss too slight for floats. Only True makes the check truthy.
    is_sane: bool | None
    #: The advisor is ε-sane exactly for the ε below this. It is 0 if there are none.
    largest_epsilon: Any
    #: The pair that breaks sanity, or else the one that sets `largest_epsilon`.
    state: Label
    action: Label
    reason: str
    #: A pair that the advisor plays, and that floats cannot tell from a trap. Usually empty.
    doubt: str = ""

    @classmethod
    def of(
        cls,
        reference: Valuation,
        advisor: Array,
        epsilon: Rational | None,
        exempt: Array | None = None,
    ) -> "AdvisorCheck":
        """For a deterministic reference policy. States in the mask `exempt` are not checked."""
        choices = reference.kernel.choices
        checked = np.ones(len(choices), dtype=bool) if exempt is None else ~exempt[choices.state]
        played = checked & (advisor > 0)
        if (row := first_true(played & reference.is_trap)) is not None:
            largest = mpq(0)
            reason = (
                f"the advisor plays this trap with probability {format_exact(advisor[row])}; it "
                f"lowers the limit value by {float(reference.loss.size[row]):.6g}"
            )
        else:
            followed = np.flatnonzero(checked & (reference.policy > 0))
            row = int(followed[np.argmin(advisor[followed])])
            largest = advisor[row]
            reason = (
                f"the advisor plays this reference action with probability {format_exact(largest)}"
            )
            if epsilon is not None and largest <= epsilon:
                reason += f", which is not above ε = {format_exact(epsilon)}"
        state, action = choices.states[choices.state[row]], choices.actions[choices.action[row]]
        doubtful = first_true(played & reference.loss.is_doubtful)
        doubt = choices.describe(doubtful) if largest and doubtful is not None else ""
        is_sane = False if largest <= (epsilon or 0) else None if doubt else True
        reason = f"{choices.describe(row)}: {reason}"
        return cls(is_sane, fraction(largest), state, action, reason, doubt)

    def __bool__(self) -> bool:
        return bool(self.is_sane)

    def blocks(self) -> list[Block]:
        """The verdict and its reason."""
        largest = self.largest_epsilon
        reach = f"every ε below {format_exact(largest)}" if largest else "no ε"
        if self.is_sane is None:
            return [
                f"Undecided: floats cannot rule out a slight trap at {self.doubt}. "
                f"If there is none, the advisor is ε-sane for {reach}. --exact decides."
            ]
        if self.is_sane:
            return [f"The advisor is ε-sane for {reach}. The limit is set at {self.reason}."]
        return [f"The advisor is not sane at {self.reason}. It is ε-sane for {reach}."]

    def to_dict(self, exact: bool = True) -> dict[str, Any]:
        """The verdict and its witness. Unless `exact`, ε is a float."""
        largest = self.largest_epsilon if exact else float(self.largest_epsilon)
        return json_ready(asdict(self) | {"largest_epsilon": largest})


def check_advisor(
    model: MDP, advisor: Any, policy: Any = None, epsilon: Any = None, *, exact: bool = False
) -> AdvisorCheck:
    """Whether `advisor` is ε-sane for the deterministic `policy`; without ε, for some ε.

    By default `policy` is the optimal one that the advisor is likeliest to follow.
    """
    advice = row_probabilities(advisor, model.choices, "the advisor")
    epsilon = None if epsilon is None else read_epsilon(epsilon, len(model.actions))
    policy = reference_policy(model, advisor, exact) if policy is None else policy
    reference = audit(model, policy, exact=exact).valuation
    require_deterministic(reference.policy, model.choices)
    return AdvisorCheck.of(reference, advice, epsilon)


def reference_policy(model: MDP, advisor: Any, exact: bool = False) -> list[Label]:
    """The optimal policy that `advisor` is likeliest to follow."""
    advice = row_probabilities(advisor, model.choices, "the advisor")
    return [
        max(tied, key=lambda action: advice[model.choices.row(state, action)], default=None)
        for state, tied in zip(model.states, optimum(model, exact).optimal_actions, strict=True)
    ]


def require_deterministic(policy: Array, choices: Choices) -> None:
    """Raise if a reference policy, given by rows, mixes actions."""
    if (row := first_true((policy > 0) & (policy < 1))) is not None:
        raise InputError(
            f"the policy: state {choices.states.text(choices.state[row])} mixes actions. A "
            "reference policy is deterministic: give one action for each state."
        )


def read_epsilon(epsilon: Any, actions: int) -> Rational:
    """ε, which must lie strictly between 0 and 1/|A|."""
    return below_even_share(epsilon, "epsilon", actions, counted(actions, "action"))


def below_even_share(given: Any, name: str, count: int, things: str) -> Rational:
    """A number strictly between 0 and 1/`count`. `things` is that count in words."""
    value = meant(given, name)
    if not 0 < value * count < 1:
        raise InputError(
            f"{name} is {format_exact(value)}. With {things} it must lie strictly between 0 and "
            f"{number(mpq(1, count))}."
        )
    return value
