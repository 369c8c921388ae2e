"""The criteria without a discount: the average reward, the total reward and reaching a goal.

As α rises to 1, the discounted value is g / (1 − α) + h + O(1 − α). The *gain* g is the average
reward. The *total* is the limit of the value: h where g = 0, and infinite elsewhere. Reaching is a
total without rewards, in which the goal pays 1. docs/mathematics.md has the proofs.

    criteria    the three criteria: floats first, and rationals where floats prove too little
    game        the choices of both players, and the states at which play stops
    laurent     the exact solver: strategy iteration on g, h and the next term
    bounds      the float solver: proved bounds from both sides
    stopping    those bounds for a total until the agent stays, to which `bounds` reduces
    components  the sets of states that play need never leave
    newton      the iteration that finds what `bounds` and `stopping` check
    solution    the results
"""
