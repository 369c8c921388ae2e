"""Optimality criteria: how the rewards along a path add up to the value that is optimised.

A new criterion is a subclass of `Criterion` in its own file, and an entry in `CRITERIA`. It then
works in `solve` and `evaluate`, and every analysis refuses it until that analysis names it.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

from lpmdp.errors import InputError, one_of

if TYPE_CHECKING:  # The command line lists the criteria without loading NumPy.
    from lpmdp.arithmetic.arrays import Array
    from lpmdp.arithmetic.rationals import Rational
    from lpmdp.model.mdp import MDP
    from lpmdp.model.policy import Policy
    from lpmdp.solvers.problem import RobustProblem
    from lpmdp.solvers.solution import Solution

_T = TypeVar("_T")


class CriterionEntry(NamedTuple):
    """Where a criterion's class is, and the keywords of `solve` that belong to it."""

    path: str
    keywords: tuple[str, ...] = ()


CRITERIA = {
    "discounted": CriterionEntry("lpmdp.solvers.discounted:Discounted"),
    "finite-horizon": CriterionEntry(
        "lpmdp.solvers.horizon:FiniteHorizon", ("horizon", "terminal_rewards")
    ),
    "average": CriterionEntry("lpmdp.solvers.undiscounted.criteria:Average"),
    "total": CriterionEntry("lpmdp.solvers.undiscounted.criteria:Total"),
    "reach": CriterionEntry("lpmdp.solvers.undiscounted.criteria:Reach", ("reach", "avoid")),
}
#: Those of `solvers/undiscounted/`, which several analyses accept together.
UNDISCOUNTED = "average", "total", "reach"


class SolveOptions(NamedTuple):
    """How to solve, as opposed to what. See `lpmdp.solve`."""

    tolerance: "Rational"
    method: str = "auto"
    #: A guess at the value, with costs negated.
    start: "Array | None" = None
    max_iterations: int | None = None


class Criterion(ABC):
    """It validates a problem, picks the algorithm, bounds the error and describes itself.

    What a subclass does not provide is refused. In the methods that solve, `policy` is None to
    optimise, and a list only where there are `stages`, with one policy for each.
    """

    #: Its key in `CRITERIA`.
    name: ClassVar[str]
    #: If not, steps run with the discount 1, and results say so.
    uses_discount: ClassVar[bool] = True
    #: Whether the value is the fixed point of a contraction, so α < 1 and any guess is a start.
    is_contraction: ClassVar[bool] = False
    #: The decision rules in a policy: 1 for a stationary one.
    stages: int = 1

    @classmethod
    def read(cls, model: "MDP", **keywords: Any) -> "Criterion":
        """The criterion for `model`, from those of its keywords that the user gave."""
        return cls(**keywords)

    def step_model(self, model: "MDP") -> "MDP":
        """The model whose Bellman steps are solved, and around which nature's sets are built."""
        if self.uses_discount or model.discount == 1:
            return model
        note = f"The {self.name} criterion does not use the model's discount."
        return model.replace(discount=1, notes=(*model.notes, note))

    @abstractmethod
    def validate(self, problem: "RobustProblem") -> None:
        """Raise `InputError` if the value is not defined, or cannot be found, for this problem."""

    def check_options(self, options: SolveOptions) -> None:
        """Refuse options that the algorithm would not use: by default, all but the tolerance."""
        if options.method != "auto" or options.max_iterations or options.start is not None:
            raise InputError(
                f"the {self.name} criterion has one algorithm. Leave out the method, the start "
                "and any limit on iterations."
            )

    @abstractmethod
    def solve_in_floats(
        self,
        problem: "RobustProblem",
        policy: "Policy | list[Policy] | None",
        options: SolveOptions,
    ) -> "Solution":
        """The value, with a true bound on its error."""

    def solve_exactly(
        self,
        problem: "RobustProblem",
        policy: "Policy | list[Policy] | None",
        options: SolveOptions,
    ) -> "Solution":
        """The value in rationals, or an enclosure no wider than the tolerance."""
        raise InputError(
            f"the {self.name} criterion has no exact solver. Leave out --exact (exact=True)."
        )

    def rewards(self, model: "MDP") -> "list[Array]":
        """The amounts that a value is a sum of, in floats."""
        return [model.rewards.along(model.listing)]

    def denominator_bits(self, by_state: "Array") -> float:
        """The bits in an exact value's denominator, given those of one step from each state.

        By Cramer's rule, the solution of a linear system gains a factor from every state.
        """
        return float(by_state.sum())

    def stopping_states(self, model: "MDP") -> "Array":
        """Marks the states at which play stops."""
        return model.choices.is_terminal

    def value_word(self, model: "MDP") -> str:
        """What a table calls the value."""
        return model.value_word

    def headline(self, model: "MDP") -> str:
        """The model in one line."""
        return model.headline(with_discount=self.uses_discount)

    def description(self, model: "MDP") -> list[str]:
        """The lines that state the criterion under the headline."""
        return [f"Criterion: {self.name}."]

    def require(self, analysis: str, *accepted: str) -> None:
        """Refuse this criterion, unless `analysis` names it."""
        require_criterion(self.name, analysis, *accepted)

    def choose(self, analysis: str, table: Mapping[str, _T]) -> _T:
        """This criterion's entry in an analysis's own table. Without one, it is refused."""
        self.require(analysis, *table)
        return table[self.name]


def require_criterion(name: str, analysis: str, *accepted: str) -> None:
    """Refuse a criterion that `analysis` does not name."""
    if (name := one_of(name, tuple(CRITERIA), "criterion")) not in accepted:
        names = " or ".join(filter(None, (", ".join(accepted[:-1]), accepted[-1])))
        raise InputError(
            f"{analysis} does not work with the {name} criterion. Use the {names} one."
        )


_resolved = cache(resolve_name)


def read_criterion(model: "MDP", name: str = "discounted", **keywords: Any) -> Criterion:
    """The criterion of that name. A keyword such as `horizon` is shorthand for its criterion."""
    given = {keyword: value for keyword, value in keywords.items() if value is not None}
    name = one_of(name, tuple(CRITERIA), "criterion")
    if name == "discounted":
        name = next((key for key, entry in CRITERIA.items() if given.keys() & entry.keywords), name)
    if not keywords.keys() >= set(CRITERIA[name].keywords[:1]):  # The caller has no such option.
        raise InputError(f"this job does not work with the {name} criterion. Use `solve`.")
    for keyword in sorted(given.keys() - CRITERIA[name].keywords):
        raise InputError(
            f"the {name} criterion takes no --{keyword.replace('_', '-')} ({keyword}=). Leave out "
            "one of the two."
        )
    kind: type[Criterion] = _resolved(CRITERIA[name].path)
    return kind.read(model, **given)
