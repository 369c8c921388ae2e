"""Sets that users write in cvxpy."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np

from lpmdp import limits
from lpmdp.ambiguity.ball import Ball
from lpmdp.ambiguity.sets import AmbiguitySets, Support, joint_law, widened
from lpmdp.errors import InputError, LpmdpError, located
from lpmdp.model.mdp import MDP

_ARGUMENTS = "law", "nominal", "state", "action"


@dataclass(frozen=True, eq=False)
class ConvexSet(Ball):
    """The laws that meet your own cvxpy constraints.

    Args:
        constraints: A function `(law, nominal, state, action)` that returns a list of constraints.
            It may leave out arguments from the end. `law` is a cvxpy vector with an entry for
            each of `model.states`, already known to be a probability vector, and `nominal` is the
            model's own law as an array (None if the model has only intervals). A solve calls it
            once for each pair, and takes any Parameter at the value that it has then.
        name: What printed results call the set.
        support: As for `Wasserstein`.
        unlisted_reward: As for `Wasserstein`.
        on: As for `Wasserstein`. On a noise, both laws have an entry for each of `model.outcomes`.
        shared: One set for all the actions of a state. The function is then called once for each
            state. `law` and `nominal` are matrices with a row for each of that state's actions,
            and the last argument lists those actions.

    Nothing but a solver's own report vouches for the optimum over such a set, so the error bound
    of a solution is then an estimate, and says so.
    """

    kind = "convex set"

    constraints: Callable[..., Any]
    _: KW_ONLY
    name: str | None = None
    support: str | None = None
    unlisted_reward: Any = None
    on: str | None = None
    shared: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        _argument_count(self.constraints)

    def around(self, model: MDP) -> "ConvexSets":
        """See `Ball.around`."""
        ball, model = self.placed(model)
        support = Support.of(model, ball.support, ball.unlisted_reward, moves=True)
        name = self.name or getattr(self.constraints, "__name__", "<lambda>")
        kind = SharedConvexSets if self.shared else ConvexSets
        return kind(model, support, self.constraints, str(name))


@dataclass(frozen=True, eq=False)
class ConvexSets(AmbiguitySets):
    """A user's function, applied once to each row of a model."""

    not_exact = "a set written in cvxpy is known only through a floating-point solver"

    function: Callable[..., Any]
    name: str
    #: For each row that the function was asked about, a copy of its law and its constraints.
    written: dict[int, tuple[Any, list[Any]]] = field(default_factory=dict)
    #: The row in whose constraints each variable was met, by the variable's id.
    owners: dict[int, int] = field(default_factory=dict)

    def summary(self) -> str:
        """See `AmbiguitySets.summary`."""
        name = "" if self.name == "<lambda>" else f" ({self.name})"
        return f"Convex set given by cvxpy constraints{name}"

    def constraints(self, law: Any, row: int) -> list[Any]:
        """See `AmbiguitySets.constraints`."""
        if row not in self.written:
            self._write(row)
        # Copies get new ids. Those of an unpickled solution may be taken by other variables.
        own, constraints = deepcopy(self.written[row])
        return [constraint.tree_copy({id(own): law}) for constraint in constraints]

    def as_part(self, owners: dict[int, int]) -> "ConvexSets":
        """See `AmbiguitySets.as_part`."""
        return replace(self, owners=owners)

    def settle(self) -> None:
        """See `AmbiguitySets.settle`."""
        choices, remedy = self.model.choices, "Use a built-in set, or fewer states."
        sizes = np.maximum(self.program_sizes(), len(self.model.outcomes))[choices.is_live]
        limits.require(sizes.sum(), limits.CVXPY_BACKUP, "variables in one cvxpy backup", remedy)
        for row in np.flatnonzero(choices.is_live).tolist():
            if row == self.tied_rows(row)[0] and row not in self.written:
                with located(self.place(row)):
                    self._write(row)

    def _arguments(self, laws: list[Any], nominal: Any, actions: list[Any]) -> tuple[Any, ...]:
        """`law`, `nominal` and `action`, from those of each of the `tied_rows`."""
        return laws[0], None if nominal is None else nominal[0], actions[0]

    def _write(self, row: int) -> None:
        """Keep the row's constraints in a form that shares nothing with the user's objects."""
        model, choices, size = self.model, self.model.choices, len(self.model.outcomes)
        rows = self.tied_rows(row)
        law, parts = joint_law(self, rows)
        nominal = [np.bincount(*self.centre(each), size) for each in rows if model.has_law]
        laws, nominals, actions = self._arguments(
            [
                widened(part, self.destinations(each), np.arange(size))
                for each, part in zip(rows, parts, strict=True)
            ],
            np.array(nominal) if model.has_law else None,
            [model.actions[a] for a in choices.action[rows]],
        )
        arguments = laws, nominals, model.states[choices.state[row]], actions
        try:
            given = self.function(*arguments[: _argument_count(self.function)])
            listed = list(given) if isinstance(given, list | tuple | Iterator) else [given]
            constraints = [_with_values(_checked(constraint)) for constraint in listed]
            own, copies = deepcopy((law, constraints))
        except LpmdpError:
            raise
        except Exception as error:  # Anything can go wrong in a user's function.
            raise InputError(
                f"the set's function raised {type(error).__name__}: {error}. It is given a law "
                f"with one entry for each of the {size} {model.outcomes.noun}s."
            ) from error
        self._require_own({v.id: v for part in constraints for v in part.variables()}, row)
        self.written[row] = own, copies

    def _require_own(self, variables: dict[int, Any], row: int) -> None:
        """Refuse a variable that the constraints of another row, or of another set, use too."""
        if shared := [key for key in variables if key in self.owners]:
            name, other = variables[shared[0]].name(), self.owners[shared[0]]
            place = "another set" if other == row else self.place(other)
            raise InputError(
                f"the variable {name} is also in the constraints of {place}, "
                "which ties the two together. If no tie is meant, make the variable inside the "
                "function. To tie the actions of one state, do that with shared=True. Nature "
                "chooses for each state by itself, so no other tie can be solved."
            )
        self.owners.update(dict.fromkeys(variables, row))


class SharedConvexSets(ConvexSets):
    """A user's function, applied once to each state of a model."""

    is_shared = True

    def summary(self) -> str:
        """See `AmbiguitySets.summary`."""
        return f"{super().summary()}, one for all the actions of a state"

    def _arguments(self, laws: list[Any], nominal: Any, actions: list[Any]) -> tuple[Any, ...]:
        import cvxpy as cp

        return cp.vstack(laws), nominal, tuple(actions)


def _checked(constraint: Any) -> Any:
    """`constraint`, if it is one and all of its numbers are known and finite."""
    import cvxpy as cp

    if not isinstance(constraint, cp.Constraint):
        raise InputError(
            f"the set's function returned a {type(constraint).__name__}. It must return a list "
            "of cvxpy constraints, such as [law <= 2 * nominal]."
        )
    for leaf in (*constraint.constants(), *constraint.parameters()):
        value: Any = leaf.value
        if value is None or not np.isfinite(value.data if hasattr(value, "nnz") else value).all():
            raise InputError(
                f"a number in {str(constraint)[:120]} is missing or not finite. Give each "
                "Parameter a value, and divide by `nominal` only where it is positive."
            )
    return constraint


def _with_values(constraint: Any) -> Any:
    """The same constraint, with the present value of each Parameter in its place."""
    import cvxpy as cp

    values = {id(leaf): cp.Constant(leaf.value) for leaf in constraint.parameters()}
    return constraint.tree_copy(values) if values else constraint


def _argument_count(function: Any) -> int:
    """How many of `_ARGUMENTS` to pass: those that `function` needs, or asks for by name."""
    if callable(function):
        signature = inspect.signature(function)
        places = {name: k for k, name in enumerate(signature.parameters) if name in _ARGUMENTS}
        is_in_order = all(_ARGUMENTS.index(name) == k for name, k in places.items())
        for count in range(max(places.values(), default=0) + 1, len(_ARGUMENTS) + 1):
            with suppress(TypeError):
                signature.bind(*_ARGUMENTS[:count])
                if is_in_order:
                    return count
    raise InputError(
        f"a ConvexSet needs a function of ({', '.join(_ARGUMENTS)}), or of the first few of "
        "these in that order, that returns a list of cvxpy constraints."
    )
