"""The tables of value iteration, backward induction and policy iteration."""

import numpy as np

from lpmdp.arithmetic.arrays import Array
from lpmdp.arithmetic.rationals import fraction_text
from lpmdp.display import Block, Lines, counted
from lpmdp.markup import maths
from lpmdp.model.noise import merged
from lpmdp.teaching.lesson import Lesson
from lpmdp.teaching.programs import StepProgram
from lpmdp.teaching.steps import TERMS
from lpmdp.teaching.typesetting import abridged, linear, vector

#: The most tables of one method.
ITERATIONS = 50
#: With more actions than this, tables show only the best, and only so many of those.
ACTION_COLUMNS = 6


def value_iteration(lesson: Lesson, count: int) -> list[Block]:
    """The tables of v[1], ..., v[count]. With a horizon, this is backward induction."""
    rule = f"v[k+1](x) = {lesson.model.sense}[a] Q(x,a)"
    v, stages = lesson.start, lesson.problem.criterion.stages
    is_staged = lesson.criterion == "finite-horizon"
    ends = ", with each terminal state at its payoff," if lesson.model.has_payoffs else ""
    start = f"{maths('v[0] = 0')}{ends}"
    if is_staged:
        start = f"{maths('v[0]')}, what each state comes to at the horizon,"
    parts: list[Block] = [
        f"Start from {start} and repeat {maths(rule)}, where {_q_means(lesson, 'v[k]')}."
    ]
    for k in range(1, (min(count, stages) if is_staged else count) + 1):
        previous, (q, v) = v, lesson.backup(v)
        parts += [f"With {counted(k, 'stage')} to go:"] * is_staged
        parts += _q_table(lesson, q, {f"v[{k - 1}]": previous}, {f"v[{k}]": v})
    return parts + ["Abridged: the earlier stages are not shown."] * (count < stages)


def policy_iteration(lesson: Lesson, count: int, rows: Array | None = None) -> list[Block]:
    """Up to `count` rounds, from the policy that plays `rows`, or else a short-sighted one."""
    start = "the given policy"
    if rows is None:
        v = lesson.start
        for periods in range(1, TERMS + 1):
            q, v = lesson.backup(v)
            rows, start = (
                lesson.greedy(q),
                f"the best policy with {counted(periods, 'period')} to go",
            )
            if _evaluated(lesson, rows):
                break
        assert rows is not None
    against = ", against nature's best reply to it" if lesson.balls else ""
    is_average = lesson.criterion == "average"
    found = f"gain {maths('g')} and relative value" if is_average else "value"
    parts: list[Block] = [
        f"Start from {start}. Each round finds the policy's {found} {maths('v')}{against}, and "
        f"then switches to any action with a better {maths('Q')}, where {_q_means(lesson, 'v')}."
    ]
    if lesson.balls:
        parts.append(
            f"To find that reply, guess nature's laws, solve for {maths('v')}, work her steps "
            f"again at this {maths('v')}, and repeat until the laws stay the same. Each round "
            f"shows the last pass: {maths('f')} lists {lesson.summand} "
            "for each outcome, and she makes the moves that change its mean most for "
            "their cost, until her budget is spent or none helps."
        )
    for k in range(1, count + 1):
        if not (evaluated := _evaluated(lesson, rows)):
            fault = "has no single gain" if is_average else "does not always stop"
            return [
                *parts,
                f"Round {k}. The policy {fault}, so the equations do not determine its "
                "value. Start from another policy, or use value iteration.",
            ]
        value, v = evaluated
        q = lesson.q(v)
        parts += _evaluation(lesson, k, rows, v)
        parts += [f"So {maths(f'g = {fraction_text(value[0])}')}."] * is_average
        parts += _q_table(lesson, q, {"v": v}, {}, rows)
        best = lesson.best_rows(q)
        improved = [row if row in tied else tied[0] for row, tied in zip(rows, best, strict=True)]
        if improved == rows.tolist():
            end = "so it is optimal"
            if (value != lesson.optimum).any():
                end = "yet it is not optimal: the Bellman equation has several solutions"
            return [*parts, f"No action is better than the policy's own, {end}."]
        rows = np.array(improved)
    return [*parts, "The policy still improves, so more rounds follow."]


def _evaluated(lesson: Lesson, rows: Array) -> tuple[Array, Array] | None:
    """A policy's value (or gain g) and its v, if these are finite and solve g + v = Q."""
    solution = lesson.solved(rows)
    if np.inf in np.abs(solution.value):
        return None
    v, gain = lesson.ahead(solution), solution.value[0] if lesson.criterion == "average" else 0
    return (solution.value, v) if (lesson.q(v)[rows] == gain + v).all() else None


def _q_table(
    lesson: Lesson,
    q: Array,
    before: dict[str, Array],
    after: dict[str, Array],
    policy: Array | None = None,
) -> list[Block]:
    """For each state: the policy, the columns `before`, Q, those `after`, the best actions."""
    model = lesson.model
    states = range(len(model.states))
    columns = [("state", [lesson.state_text(s) for s in states])]
    if policy is not None:
        columns.append(("policy", [lesson.action_text(row) for row in policy]))
    words = len(columns)
    columns += [(maths(name), list(map(maths, values))) for name, values in before.items()]
    if len(model.actions) <= ACTION_COLUMNS:
        cells = np.where(model.choices.is_live, np.array(list(map(maths, q)), object), "")
        grid = model.choices.grid(cells, "")
        columns += [
            (f"{maths('Q')}: {model.actions.text(a)}", list(grid[:, a]))
            for a in range(len(model.actions))
        ]
    columns += [(maths(name), list(map(maths, values))) for name, values in after.items()]
    columns.append(("best", action_texts(lesson, lesson.best_rows(q))))
    headers, cells_by_column = zip(*columns, strict=True)
    align = "l" * words + "r" * (len(columns) - words - 1) + "l"
    return abridged(headers, list(zip(*cells_by_column, strict=True)), align)


def action_texts(lesson: Lesson, rows_by_state: list[list[int]]) -> list[str]:
    """For each state, the actions of its rows in words."""
    texts = []
    for rows in rows_by_state:
        names = ", ".join(dict.fromkeys(map(lesson.action_text, rows[:ACTION_COLUMNS])))
        hidden = len(rows) - ACTION_COLUMNS if lesson.model.choices.is_live[rows[0]] else 0
        texts.append(f"{names} and {hidden:,} more" if hidden > 0 else names)
    return texts


def _q_means(lesson: Lesson, value: str) -> str:
    drawn = "W" if lesson.model.listing.noise else "Y"
    outcome = maths(f"r(x,a,{drawn}) + {linear([(lesson.model.discount, f'{value}(Y)')])}")
    if lesson.balls is None:
        return f"{maths('Q(x,a)')} is the mean of {outcome}"
    worst = "least" if lesson.model.sense == "max" else "greatest"
    return f"{maths('Q(x,a)')} is the {worst} mean of {outcome} over the laws in the ball"


def _evaluation(lesson: Lesson, number: int, rows: Array, v: Array) -> list[Block]:
    """Nature's reply at v to the policy, and the linear system that it gives, if that is small."""
    if len(rows) > TERMS:
        return [f"Round {number}. Abridged: the policy's linear equations are not written out."]
    model, gain = lesson.model, "g + " * (lesson.criterion == "average")
    kernel, earned = merged(model.kernel), model.rewards.expected(model.kernel, exact=True)
    lines, replies = [], []
    for state, row in enumerate(rows):
        own = f"v({lesson.symbol(state)})"
        if not model.choices.is_live[row]:
            lines.append(f"{own} = {fraction_text(lesson.start[state])}")
            continue
        entries, reward = kernel.entries(row), earned[row]
        law, reached = kernel.probabilities(exact=True)[entries], kernel.successor[entries]
        if lesson.balls:
            program = StepProgram.of(lesson, row, v)
            law, reached = program.data.greedy_plan.sum(axis=0), program.data.next_state
            reward = model.sign * law @ program.data.reward
            replies.append([lesson.state_text(state), lesson.action_text(row), *_reply(program)])
        terms = [(sum(law[reached == y]), f"v({lesson.symbol(y)})") for y in np.unique(reached)]
        future = linear(terms)
        future = f"({future})" if "+" in future and model.discount < 1 else future
        lines.append(
            f"{gain}{own} = {fraction_text(reward)} + {linear([(model.discount, future)])}"
        )
    if gain and not model.terminal:
        lines.append(f"v({lesson.symbol(0)}) = 0")
    equations = Lines(list(map(maths, lines)))
    if not replies:
        return [f"Round {number}. The policy's equations are", equations]
    return [
        f"Round {number}. At the {maths('v')} of this round, nature replies:",
        *abridged(["state", "action", maths("f"), "her moves", "her law"], replies, "lllll"),
        f"Under these laws the policy's equations give that {maths('v')} back:",
        equations,
    ]


def _reply(program: StepProgram) -> list[str]:
    """The f of one step, nature's moves and her law."""
    names, data = program.symbols, program.data
    moves = [
        f"{maths(m.mass)} from {names[m.at]} to {names[m.to]}" for m in data.segments if m.mass
    ]
    return [
        maths(vector(program.f)) if len(names) <= ACTION_COLUMNS else "...",
        ", ".join(moves) or "none",
        program.law_text,
    ]
