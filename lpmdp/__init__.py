"""Robust Markov decision problems, solved exactly as linear programs."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lpmdp.ambiguity.wasserstein import Wasserstein as Wasserstein
    from lpmdp.errors import ConvergenceError as ConvergenceError
    from lpmdp.errors import InputError as InputError
    from lpmdp.errors import LpmdpError as LpmdpError
    from lpmdp.errors import SolverError as SolverError
    from lpmdp.formats.loading import load as load
    from lpmdp.model.mdp import MDP as MDP
    from lpmdp.solvers.single import bellman_step as bellman_step
    from lpmdp.solvers.single import step_problem as step_problem
    from lpmdp.solvers.single import worst_case as worst_case
    from lpmdp.solvers.solution import Solution as Solution
    from lpmdp.solvers.solving import evaluate as evaluate
    from lpmdp.solvers.solving import solve as solve
    from lpmdp.theory.verifying import verify as verify

__version__ = "0.1.0"

# Each name is imported when first used, so that no command waits for libraries it does not need.
_HOMES = {
    "ConvergenceError": "errors",
    "InputError": "errors",
    "LpmdpError": "errors",
    "MDP": "model.mdp",
    "Solution": "solvers.solution",
    "SolverError": "errors",
    "Wasserstein": "ambiguity.wasserstein",
    "bellman_step": "solvers.single",
    "evaluate": "solvers.solving",
    "load": "formats.loading",
    "solve": "solvers.solving",
    "step_problem": "solvers.single",
    "verify": "theory.verifying",
    "worst_case": "solvers.single",
    "certify": "certificates.writing",
    "check": "certificates.checking",
    "history_model": "model.history",
    "search": "conjectures.searching",
    "SearchSpace": "conjectures.space",
    "save": "formats.saving",
    "fit": "learning.fitting",
    "from_dataframe": "formats.adapters",
    "from_gymnasium": "formats.adapters",
    "from_networkx": "formats.adapters",
    "from_quantecon": "formats.adapters",
    "from_toolbox": "formats.adapters",
    "ConvexSet": "ambiguity.convex",
    "Intervals": "ambiguity.intervals",
    "KullbackLeibler": "ambiguity.divergence",
    "TotalVariation": "ambiguity.variation",
    "linear_program": "solvers.occupancy",
    "occupancy": "solvers.occupancy",
    "sweep": "theory.sensitivity",
    "learn": "learning.qlearning",
    "simulate": "learning.simulation",
    "explain": "teaching.explaining",
    "exercise": "teaching.exercises",
    "report": "reports.page",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'lpmdp' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"lpmdp.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
