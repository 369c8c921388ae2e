"""The inner loop of robust Q-learning. `bellman.sampled` gives the target of each update."""

from typing import NamedTuple

import numpy as np

from lpmdp.ambiguity.wasserstein import WassersteinBalls
from lpmdp.arithmetic.arrays import Array, frozen
from lpmdp.bellman.sampled import SampledStep, sampled_step, sampled_target, set_future
from lpmdp.jit import compilable, fastest, inlined, signed
from lpmdp.learning.sampling import CumulativeLaws, cumulative, draw

#: The work of an ordinary update, and of a robust one per entry of its row, in `fastest`'s units.
_ORDINARY_WORK, _ROBUST_WORK = 7, 20


class Hyperparameters(NamedTuple):
    """The rates of exploration and of restarts, and the step sizes."""

    exploration: float
    restart: float
    #: The n-th update of a pair has the step size 1 / (1 + decay·(n − 1)).
    decay: float


class Environment(NamedTuple):
    """What the learner samples from."""

    laws: CumulativeLaws
    first_row: Array
    is_terminal: Array
    live_states: Array
    successor: Array
    discount: float


class LearnerState(NamedTuple):
    """What changes from step to step."""

    q: Array
    visits: Array
    #: The best row of each state.
    greedy: Array
    #: One number, in an array so that the loop can change it: the current state, or −1.
    state: Array


class Learner:
    """Q-values that learn from sampled transitions, in the work space of a compiled step."""

    def __init__(
        self, balls: WassersteinBalls, hyperparameters: Hyperparameters, steps: int
    ) -> None:
        """`steps` is how many will be taken in all, which decides whether compiling pays."""
        model, choices, kernel = balls.model, balls.model.choices, balls.model.kernel
        # No step starts from a terminal state, so its payoff is known and not learned.
        payoffs = model.sign * model.payoffs.floats
        self._step, self._hyperparameters = sampled_step(balls, payoffs), hyperparameters
        self._world = Environment(
            laws=cumulative(kernel.start, kernel.probabilities()),
            first_row=choices.start,
            is_terminal=choices.is_terminal,
            live_states=frozen(np.flatnonzero(~choices.is_terminal)),
            successor=kernel.successor,
            discount=float(model.discount),
        )
        self.memory = LearnerState(
            q=payoffs[choices.state],
            visits=np.zeros(len(choices), np.int64),
            greedy=choices.start[:-1].copy(),
            state=np.array([-1]),
        )
        is_robust = balls.radii.floats.any()
        effort = _ROBUST_WORK * balls.model.kernel.widest if is_robust else _ORDINARY_WORK
        self._loop = fastest(_update, effort * steps)

    def experience(self, uniforms: Array) -> None:
        """Take a step for each row of `uniforms`, which has three columns."""
        self._loop(self._step, self._world, self._hyperparameters, self.memory, uniforms)


@compilable
def _update(
    nature: SampledStep,
    world: Environment,
    hyperparameters: Hyperparameters,
    memory: LearnerState,
    uniforms: Array,
) -> None:
    q, state = memory.q, memory.state[0]
    live, restart = world.live_states, hyperparameters.restart
    for step in range(len(uniforms)):
        jump, explore = uniforms[step, 0], uniforms[step, 1]
        if jump < restart:
            state = live[_pick(jump, 0.0, restart, len(live))]
        elif state < 0 or world.is_terminal[state]:
            state = live[_pick(jump, restart, 1.0, len(live))]
        first, last, row = world.first_row[state], world.first_row[state + 1], memory.greedy[state]
        if explore < hyperparameters.exploration:
            row = first + _pick(explore, 0.0, hyperparameters.exploration, last - first)
        entry = draw(world.laws, row, uniforms[step, 2])
        target = sampled_target(nature, row, entry)
        q[row] += (target - q[row]) / (1 + hyperparameters.decay * memory.visits[row])
        memory.visits[row] += 1

        best = first
        for other in range(first + 1, last):
            best = other if q[other] > q[best] else best
        memory.greedy[state] = best
        set_future(nature, state, world.discount * q[best])
        state = signed(world.successor[entry])
    memory.state[0] = state


@inlined
def _pick(uniform: float, low: float, high: float, count: int) -> int:
    """One of `range(count)`, from a uniform number that fell between `low` and `high`."""
    return min(int((uniform - low) / (high - low) * count), count - 1)
