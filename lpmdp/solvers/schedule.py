"""How much work to put into the next iteration, judged from the spans of Tv − v so far.

Textbook policy iteration solves every step and every linear system to the last digit, which on a
large model is wasted until the end. This schedule makes it an inexact Newton method:

- `set_accuracy` asks of backups and linear solves only a small share of the next span;
- `set_damping` shortens the Newton step while the two players undo each other's changes;
- once the span has stalled, `nature_rounds` rules out cycles, and long chains get shortcuts.

Nothing here affects what an error bound proves, only how soon it becomes small. The constants are
tuned on the benchmarks. All choices rest on counts and not on clocks, so a solve repeats exactly.
"""

import math

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.markov.discounted import DENSE_STATES, FEW_PRODUCTS, MOST_PRODUCTS
from lpmdp.solvers.bracket import Bracket
from lpmdp.solvers.operators import OptimalityOperator, PolicyOperator

#: Kernels with fewer entries are solved to the last digit in every step, which costs them little.
_LARGE = 20_000
#: The errors allowed in a backup and in a linear solve, as a share of the next span expected.
_SHARE, _SHARE_WITH_INEXACT_STEPS = 0.01, 0.001
#: The residual lags an iteration behind, so one trial of shortcuts in vain says little.
_RETRIALS = 2


class InexactSchedule:
    """The accuracy, the step size and the remedies for a stall, in the next iteration."""

    def __init__(self, operator: PolicyOperator, v: Array) -> None:
        """The schedule of a solve that starts from v."""
        step = operator.step
        optimises = isinstance(operator, OptimalityOperator)
        #: Whether both the agent and nature change their policies.
        self._is_game = step.has_nature and optimises
        self._is_small = len(step.model.states) <= DENSE_STATES
        self._allows_inexact_steps = step.has_nature and len(step.model.listing.successor) > _LARGE
        self._backup_cost = 64 if step.has_nature else 4  # In products with the chain.
        #: The iterations without a halving of the span that count as a stall. In a large model the
        #: span stands still until the effect of distant rewards has reached every state.
        self._patience = 3 if self._is_small else 40
        #: Where the discount alone halves the span in that time, nothing has far to spread.
        is_patient = step.discount**self._patience > 0.5
        self._may_be_long = optimises and is_patient and not self._is_small
        #: The trials of shortcuts that are still to come, and the `products` before the first.
        self._trials, self._usual_products = 0, 0.0
        self._last_span = self._last_deviation = math.inf
        #: The span when it last halved, the iterations since then, and the last that all crept.
        self._halved_span, self._since_halving, self._creeping = math.inf, 0, 0
        #: Once set, the rest of the solve uses the slower method that cannot cycle.
        self._has_stalled = False
        #: Whether the last linear solve stopped so early that it explains the residual.
        self._solve_lags = False
        #: The error that the next backup may add in order to save work.
        self.slack = 0.0
        if self._allows_inexact_steps and not v.any():  # The span will be that of the rewards.
            rewards = step.model.rewards.values.floats  # Their median ignores penalties.
            self.slack = _SHARE * float(np.median(abs(rewards.flat[:: rewards.size // 101 + 1])))
        #: The next linear solve stops at this span, or after this many products with the chain.
        #: A robust backup is costly, so it pays to solve further between two of them.
        self.accuracy, self.products = 0.0, 48.0 if step.has_nature else 16.0
        #: The share of a Newton step to take, beyond the step of value iteration.
        self.step_size = 1.0
        #: The span that the last linear solve left.
        self.unsolved = 0.0

    def set_accuracy(self, bracket: Bracket) -> None:
        """Set `slack`, `accuracy` and `products` after a backup."""
        span, last = bracket.span, self._last_span
        self._since_halving += 1
        if span < self._halved_span / 2:
            self._halved_span, self._since_halving = span, 0
        self._has_stalled |= self._since_halving >= self._patience

        # Where backups are costly, solve further even if that explains only a fifth of the span.
        factor = 5 if self._allows_inexact_steps else 1.5
        self._solve_lags = self.unsolved > self.accuracy and span <= factor * self.unsolved

        # Near its end Newton's method squares its rate, unless inexact iterations hold it back.
        rate = min(max(span / last, 0.03), 1.0) if 0 < last < math.inf else 1.0
        overdue = max(self._since_halving - self._patience, 0)
        share = _SHARE_WITH_INEXACT_STEPS if self._allows_inexact_steps else _SHARE
        allowed = share * bracket.least_span * rate**2 * 0.8**overdue
        self.accuracy = max(allowed, bracket.goal / 2, (bracket.noise - self.slack) / 16)
        if self._allows_inexact_steps:
            self.slack = max(allowed, bracket.goal / 8)
        if self._solve_lags:
            self.products *= 1.5
        elif overdue:
            self.products *= 1.1
        self.products = min(self.products, 10 * MOST_PRODUCTS)
        self._last_span = span

    def set_damping(self, residual: Array) -> None:
        """Trust the linear solve less while the players undo each other's work all over the model.

        A shorter step ends cycles of two iterations, and fewer products look less far along a chain
        that is about to change. The span belongs to the worst state alone, so the mean deviation
        shows such trouble sooner. But if it only creeps, and lies within what the linear solve
        left, nearly closed classes are drifting apart at the rate α. Then more products help.
        """
        if self._is_small:
            return
        deviation, last = float(np.abs(residual - residual.mean()).mean()), self._last_deviation
        rise, trend = (1.1, 1) if self._is_game else (1.0, 3)  # Cheap backups can wait for a trend.
        is_cut_short = self.unsolved > max(self.accuracy, deviation)
        creeps = is_cut_short and 0.8 * last < deviation < rise * last
        self._creeping = self._creeping + 1 if creeps else 0
        if self._creeping >= trend and not self._solve_lags and self.products < FEW_PRODUCTS:
            self.products = min(1.5 * self.products, FEW_PRODUCTS)
        if not self._is_game or self._has_stalled:
            self.step_size = 1.0
        elif self._creeping or deviation < 0.95 * last:
            self.step_size = min(self.step_size * 1.1, 1.0)
        else:
            self.step_size = max(self.step_size * 0.6, 0.5)
            if not self._solve_lags:
                self.products = max(self.products / 1.4, 8)
        self._last_deviation = deviation

    @property
    def nature_rounds(self) -> int:
        """How often nature should answer the agent's policy before he changes it again."""
        return self._since_halving + self._patience if self._is_game and self._has_stalled else 0

    @property
    def tries_shortcuts(self) -> bool:
        """Whether to try `with_shortcuts`. A trial costs as much as many ordinary backups."""
        first = self._patience // 8 if self._is_game else self._patience
        is_due = self._trials > 0 or self._since_halving in (first, 4 * first, 16 * first)
        return self._may_be_long and is_due

    def note_shortcuts(self, is_long: bool, have_gained: bool) -> None:
        """A long chain is cheap to factorise, and further trials need its value accurately."""
        if not self._trials:
            self._trials, self._usual_products = _RETRIALS + 1, self.products
        self._trials = 0 if not is_long else _RETRIALS if have_gained else self._trials - 1
        self._has_stalled |= is_long and have_gained
        self.products = 10 * MOST_PRODUCTS if self._trials else self._usual_products

    @property
    def extra_backups(self) -> int:
        """The backups to add to an iteration where shortcuts have not ended a stall.

        Each carries a better action about as far as a whole iteration, at a fraction of the cost.
        """
        if self._is_small or self._since_halving < self._patience + 8:
            return 0
        return int(min(self.products, MOST_PRODUCTS) / self._backup_cost)
