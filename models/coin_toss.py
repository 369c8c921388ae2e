"""Bet on whether the next toss of some coins shows more heads than the last.

Example 3.1 of Neufeld and Sester (2024). The state is the last number of heads. Action 1 bets on
more, -1 on fewer, and 0 does not bet. A bet wins or loses 1, and a tie costs it `tie_penalty`.
"""

from fractions import Fraction
from math import comb

import numpy as np

from lpmdp import MDP, limits
from lpmdp.arithmetic.arrays import Numbers
from lpmdp.model.parameters import Number, number, whole


def model(
    coins: int = 10, bias: Number = "1/2", tie_penalty: Number = 0, discount: Number = 0.45
) -> MDP:
    """`bias` is each coin's probability of heads."""
    coins = whole(coins, "coins", 1, 3000)
    p = number(bias, "bias", 0, 1)
    digits = coins * p.denominator.bit_length() * 3 // 10
    limits.require(digits, limits.DIGITS, "digits in a probability", "Round `bias`.")
    binomial = [comb(coins, k) * p**k * (1 - p) ** (coins - k) for k in range(coins + 1)]
    payoffs = [Fraction(0), Fraction(1), -number(tie_penalty, "tie_penalty"), Fraction(-1)]

    heads, bets = np.arange(coins + 1), np.array([-1, 0, 1])
    x, a, y = np.meshgrid(heads, bets, heads, indexing="ij")
    # Indexing short exact lists spares making an object for each of the (S, A, S) entries.
    outcome = np.where((y == x) & (a != 0), 2, a * np.sign(y - x))
    transitions = Numbers.read(binomial, "the law")[y]
    rewards = Numbers.read(payoffs, "the payoffs")[outcome]
    return MDP(transitions, rewards, discount, states=heads, actions=bets, name="coin-toss")
