"""The part of a certificate that is about Theorem 3.1: the true kernel, L_r and L_P."""

from functools import cache
from itertools import product
from typing import Any

import numpy as np

from lpmdp.ambiguity.wasserstein import WassersteinBalls
from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.intervals import Interval
from lpmdp.arithmetic.rationals import Rational, fraction, fraction_text, mpq
from lpmdp.bellman.costs import ExactCosts
from lpmdp.certificates import checker
from lpmdp.certificates.problem import (
    SPARE_BITS,
    Law,
    Record,
    laws_of,
    power_of_ten,
    spelt,
    spelt_plan,
    texts,
)
from lpmdp.model.geometry import Discrete, Geometry
from lpmdp.model.kernel import Kernel
from lpmdp.model.mdp import MDP
from lpmdp.model.noise import on_states
from lpmdp.solvers.problem import RobustProblem
from lpmdp.solvers.solve import solve_problem
from lpmdp.theory.constants.smallest import Constant, action_geometry, kernel_constants
from lpmdp.theory.constants.transport import Plan, cheapest_coupling, is_line, monotone_coupling
from lpmdp.theory.truth import read_true_kernel, under

#: The steps that the constants may take, and the moves of all couplings in the file.
THEOREM_SIZE, MOST_MOVES = 50_000_000, 2_000_000
#: Up to this many pairs of neighbouring states, or this many for each state, each link gets its own
#: coupling, as in format 1.
FEW_LINKS, LINKS_PER_STATE = 200, 5
#: The significant digits of the ends of an irrational constant.
_DIGITS = 32


class Coupler:
    """Witnesses for the distance between two laws: a coupling above it, and a potential below.

    Irrational costs are rounded up.
    """

    def __init__(self, geometry: Geometry, order: Rational, bits: int) -> None:
        self.geometry, self.costs = geometry, ExactCosts(geometry, order, bits)
        self._rank = list(range(geometry.size))
        self._quick_is_best = isinstance(geometry, Discrete)
        if is_line(geometry):
            self._rank, self._quick_is_best = np.argsort(geometry.ascending).tolist(), True

    def cost(self, plan: Plan) -> Rational:
        """Σ mass · d^q."""
        return sum((mass * self.costs[x, y] for x, y, mass in plan), mpq(0))

    def coupling(self, first: Law, second: Law, enough: Rational) -> Plan:
        """For laws that differ, a coupling that costs at most `enough`, or else the cheapest."""
        plan = self._in_order(first, second)
        if self._quick_is_best or self.cost(plan) <= enough:
            return plan
        return cheapest_coupling(self.costs, first, second)

    def potential(self, plan: Plan) -> Law:
        """An f whose dual bound meets the cost of this cheapest coupling.

        Each move x → y must minimise f(y) + c(x, y) over y. Lowering f until that holds is the
        method of Bellman and Ford, which ends because no cycle of moves saves anything.
        """
        f = {y: mpq(0) for _, y, _ in plan}
        for _ in range(len(f)):
            before = dict(f)
            for x, y, _ in [*plan, *reversed(plan)]:
                f[y] = min(f[z] + self.costs[x, z] for z in f) - self.costs[x, y]
            if f == before:
                break
        return f

    def _in_order(self, first: Law, second: Law) -> Plan:
        """Match the masses from left to right; in the discrete metric, only those that differ."""
        staying = first.keys() & second.keys() if isinstance(self.geometry, Discrete) else ()
        kept = {x: min(first[x], second[x]) for x in staying}

        def moving(law: Law) -> tuple[Array, Array]:
            rest = _positive({x: mass - kept.get(x, 0) for x, mass in law.items()})
            states = sorted(rest, key=self._rank.__getitem__)
            return np.array(states), np.array([rest[x] for x in states], object)

        plan = [(x, x, mass) for x, mass in kept.items()]
        return plan + monotone_coupling(self.costs, moving(first), moving(second))[0]


def add_theorem(
    document: Record,
    records: dict[int, Record],
    balls: WassersteinBalls,
    true_kernel: Kernel,
) -> None:
    """Add the witnesses to a certificate, whose choices are `records`, by row.

    Raises `checker.Malformed` if the constants are past a limit.
    """
    model, states = under(true_kernel, balls), document["states"]
    add_true_laws(document, records, true_kernel)
    bits = document["bits"] - SPARE_BITS
    coupler = Coupler(balls.geometry, balls.order, bits)
    laws = [_positive(law) for law in laws_of(true_kernel)]
    proved = (
        {"constants": _constants(document, model, coupler, laws)} if model.choices.is_full else {}
    )
    centres = laws if true_kernel is balls.model.kernel else laws_of(balls.model.kernel)
    for row, record in records.items():
        centre, law = _positive(centres[row]), laws[row]
        if law == centre:
            continue
        budget = Interval.around(balls.radii.exact[row]).power(balls.order, bits)
        plan = coupler.coupling(centre, law, budget.low)
        if coupler.cost(plan) * (1 - coupler.costs.rounding) > budget.high:
            record["outside"] = spelt(coupler.potential(plan), states)
        else:
            record["true_plan"] = spelt_plan(plan, states)

    truth = solve_problem(RobustProblem(model), exact=True).maximised_value
    document["theorem"] = {"true_value": texts(model.sign * truth), "verdict": "undecided"} | proved


def true_kernel_of(model: MDP, true: MDP | None) -> Kernel:
    """The true law of the next state."""
    return read_true_kernel(on_states(model), on_states(true) if isinstance(true, MDP) else true)


def add_true_laws(document: Record, records: dict[int, Record], true_kernel: Kernel) -> None:
    """Add each true law that is not the centre."""
    laws = laws_of(true_kernel)
    for row, record in records.items():
        law = spelt(_positive(laws[row]), document["states"])
        if law != {y: mass for y, mass in record["next"].items() if mass != "0"}:
            record["true_next"] = law


def action_metric(model: MDP) -> str:
    """Actions are compared only if they are points, and every state has them all."""
    return "euclidean" if model.choices.is_full and action_geometry(model) is not None else "none"


def _constants(document: Record, model: MDP, coupler: Coupler, laws: list[Law]) -> Record:
    """Both constants with their witnesses, measured in the checker's own terms."""
    problem = checker.Problem(checker.read(document, checker.LAYOUT, "certificate"))
    metric, states = problem.metric, problem.states
    actions = checker.Metric(problem.actions, action_metric(model), metric.order, document["bits"])
    has_table = model.rewards.depends_on_next_state and problem.has_all_rewards
    widest = model.kernel.widest  # A link may need a transport problem, and two rows of rewards.
    per_link = widest * min(widest, 50) + has_table * len(states) // 10
    count = len(metric.links()) * len(problem.actions) + len(actions.links()) * len(states)
    checker.afford(count, "links", checker.MOST_LINKS)
    checker.afford(count * per_link, "steps for the constants", THEOREM_SIZE)
    of_rewards = _widened(Interval(*map(mpq, checker.reward_constant(problem, actions))))
    stated = {"action_metric": actions.kind, "L_r": texts([of_rewards.low, of_rewards.high])}

    # Floats give a head start: a link that is less steep than this needs no cheapest coupling.
    rough = kernel_constants(
        model, coupler.geometry, action_geometry(model), coupler.costs.order, exact=False
    )
    floor = Constant.max(*rough).enclosure.low * (1 - mpq(1, 10**9))
    law = dict(zip(product(states, problem.actions), laws, strict=True))
    return stated | _kernel_constant(problem, actions, coupler, law, floor)


def _kernel_constant(
    problem: checker.Problem, actions: checker.Metric, coupler: Coupler, law: Any, floor: Rational
) -> Record:
    """L_P, which exceeds `floor`; couplings that serve all links; a potential for the steepest."""
    metric, states = problem.metric, problem.states
    # Where each law has many neighbours, a coupling for each link would swamp the file.
    is_crowded = len(metric.links()) > max(FEW_LINKS, LINKS_PER_STATE * len(states))
    can_share = is_crowded and len(states) <= checker.MOST_PAIRED
    patterns = checker.Patterns(problem, []) if can_share else None
    found: Record = {"couplings": []} | ({"patterns": []} if patterns else {})
    steepest, witness, moves = Interval.around(0), {}, 0

    @cache
    def allowed(dx: int, da: int) -> Any:
        slope = fraction(max(floor, _widened(steepest).high))
        return metric.raised(slope).low * checker.link_cost(metric, actions, dx, da).low

    for s, t, dx, da in checker.links(metric, actions):
        if (patterns and patterns.couple(s, t, allowed(dx, da))) or law[s] == law[t]:
            continue
        plan = coupler.coupling(law[s], law[t], mpq(allowed(dx, da)))
        checker.afford(moves := moves + len(plan), "moves in couplings", MOST_MOVES)
        named = [(states[x], states[y], fraction(mass)) for x, y, mass in plan if mass]
        first, second = problem.choices[s].true, problem.choices[t].true
        if (above := metric.spent(named)) > allowed(dx, da):  # It is then the cheapest.
            potential = {states[y]: fraction(f) for y, f in coupler.potential(plan).items()}
            cost = Interval(mpq(max(metric.below(first, second, potential, "L_P"), 0)), mpq(above))
            scale = Interval(*map(mpq, checker.link_cost(metric, actions, dx, da)))
            ratio = (cost / scale).power(1 / coupler.costs.order)
            if ratio.low > steepest.low:
                spelling = {y: fraction_text(f) for y, f in potential.items()}
                witness = {"witness": {"link": [*s, *t], "potential": spelling}}
            steepest = steepest.max(ratio)
            allowed.cache_clear()
        if patterns:
            i, j = ({y: k for k, y in enumerate(ys)} for ys in map(sorted, (law[s], law[t])))
            pattern = [(i[x], j[y], fraction(mass)) for x, y, mass in plan if mass]
            patterns.add(pattern)
            found["patterns"].append([[x, y, fraction_text(mass)] for x, y, mass in pattern])
        else:
            found["couplings"].append({"link": [*s, *t], "plan": spelt_plan(plan, states)})
    return {"L_P": texts([_widened(steepest).low, _widened(steepest).high])} | witness | found


def _positive(law: Law) -> Law:
    return {y: mass for y, mass in law.items() if mass}


def _widened(enclosure: Interval) -> Interval:
    """An enclosure with decimal ends, and with room for the checker's own rounding."""
    if enclosure.is_point:
        return enclosure
    grain = power_of_ten(mpq(enclosure.high)) / 10**_DIGITS
    return Interval(
        max(enclosure.low // grain - 1, 0) * grain, (enclosure.high // grain + 2) * grain
    )
