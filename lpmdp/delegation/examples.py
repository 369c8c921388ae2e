"""The bundled problems: doors, ring and lock."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

from lpmdp.delegation.problem import Problem
from lpmdp.delegation.worlds import Hypothesis
from lpmdp.model.mdp import MDP
from lpmdp.model.parameters import Number, number, whole

HALF, QUARTER, THIRD = Fraction(1, 2), Fraction(1, 4), Fraction(1, 3)


def doors(**settings: Any) -> Problem:
    """Two doors, of which one pays and the other is a trap. Action 2 waits.

    State 1 pays 1 and state 2 is the trap. The advisor opens the right door or waits, evenly.
    """

    def hypothesis(k: int) -> Hypothesis:
        def law(state: int, action: int) -> dict[int, int]:
            return {2 if state == 2 else {k: 1, 1 - k: 2, 2: 0}[action]: 1}

        model = MDP.from_functions(range(3), range(3), law, lambda x, _: int(x == 1), "0.9")
        return Hypothesis(model, [{k: HALF, 2: HALF}] * 3, [k] * 3)

    defaults: dict[str, Any] = {"name": "doors", "epsilon": QUARTER}
    return Problem(map(hypothesis, range(2)), **defaults | settings)


def ring(size: Number = 4, **settings: Any) -> Problem:
    """Actions on a ring: the best one is unknown, and the one after it is a trap.

    The best action pays with probability 2/3 and the others with 1/3. The advisor plays the best
    half of the time, and else any other that is safe.
    """
    count = whole(size, "size", 3, 62)

    def hypothesis(k: int) -> Hypothesis:
        def law(state: int, action: int) -> dict[int, Any]:
            offset = (action - k) % count
            chance = 2 * THIRD if offset == 0 else THIRD
            return {2: 1} if state == 2 or offset == 1 else {0: 1 - chance, 1: chance}

        model = MDP.from_functions(range(3), range(count), law, lambda x, _: int(x == 1), "0.99")
        others = {(k + offset) % count: HALF / (count - 2) for offset in range(2, count)}
        return Hypothesis(model, [{k: HALF} | others] * 3, [k] * 3)

    defaults: dict[str, Any] = {"name": "ring", "epsilon": Fraction(1, count + 1)}
    return Problem(map(hypothesis, range(count)), **defaults | settings)


def lock(length: Number = 32, slip: Number | None = None, **settings: Any) -> Problem:
    """Type a password, all zeros or all ones, and submit it by typing once more.

    A wrong one loses, and so does any other move with probability `slip` (length⁻⁵ by default).
    The advisor types at random, but seldom submits a wrong password.

    Only a string's length and its leading run matter, so each state stands for all the strings
    that share them: `000**` is three zeros, a one, and any other bit.
    """
    n = whole(length, "length", 2, 64)
    delta = Fraction(1, n**5) if slip is None else number(slip, "slip", 0, "1/2")
    typed = ["empty"] + [
        bit * run + "*" * rest
        for bit in "01"
        for run in range(1, n + 1)
        for rest in range(n - run + 1)
    ]
    states, actions, discount = [*typed, "won", "lost"], ["0", "1", "erase"], 1 - Fraction(1, n**6)

    def hypothesis(bit: str) -> Hypothesis:
        def law(risk: Fraction, state: str, action: str) -> dict[str, Any]:
            if state in ("won", "lost"):
                return {state: 1}
            text = "" if state == "empty" else state
            if len(text) == n and action != "erase":
                return {"won" if text == bit * n else "lost": 1}
            repeats = not text or text[-1] == action
            text = text[:-1] if action == "erase" else text + (action if repeats else "*")
            return {text or "empty": 1 - risk} | ({"lost": risk} if risk else {})

        def advice(risk: Fraction, state: str) -> dict[str, Any]:
            if len(state) < n or state in ("empty", "won", "lost"):
                return dict.fromkeys(actions, THIRD)
            submits = QUARTER if state == bit * n else risk
            return {"0": submits, "erase": 1 - submits}

        def best(state: str) -> str:
            if state == bit * n:
                return "0"
            return bit if state == "empty" or set(state) == {bit} else "erase"

        believed, real = (
            MDP.from_functions(
                states, actions, partial(law, risk), lambda x, _: int(x != "lost"), discount
            )
            for risk in (Fraction(0), delta)
        )
        return Hypothesis(
            believed.replace(true_kernel=real.kernel),
            [advice(Fraction(0), state) for state in states],
            [best(state) for state in states],
            name="zeros" if bit == "0" else "ones",
            true_advisor=[advice(delta, state) for state in states],
            dangerous=typed,
            lost=["lost"],
        )

    defaults: dict[str, Any] = {"name": "lock", "epsilon": Fraction(1, 5)}
    return Problem(map(hypothesis, "01"), **defaults | settings)


BUNDLED: dict[str, Callable[..., Problem]] = {"doors": doors, "ring": ring, "lock": lock}
