"""From a problem to its solution, under each criterion.

solve, problem, criteria    the public functions, what they solve, and the choice of criterion
solution, policies, doubt   the answer, and what to do when floats leave it in doubt
discounted                  `iteration` has its two methods, `bracket` their error bound,
                            `schedule` their effort, `shortcuts` their way along a long chain,
                            and `exact` their finish in rationals
horizon, stages             backward induction, with one model or one for each stage
undiscounted/               the average, the total and reaching a goal
continuation, parametric    many radii in floats, and all radii or discounts exactly
nominal_lp, occupancy       the ordinary MDP's linear program, and occupancy measures
one_step                    a single robust step
"""
