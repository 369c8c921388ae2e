"""Finite Markov chains in floats or rationals. Nothing here knows of actions, labels or sets.

`laws` stores them, `classes` analyses their graphs, and `chain` gives totals, gains, biases,
stationary laws and the probability of an event. Linear systems are solved in `discounted` (floats,
quickly), `elimination` (floats, to a small relative error) and `exact`.
"""
