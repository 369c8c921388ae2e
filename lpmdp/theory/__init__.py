"""The theory of Neufeld and Sester. Each folder builds on those before it.

`constants` measures a model, `claims` compares the two sides of each statement, `verification` is
`verify`, and `sensitivity` is `sweep`. `verdicts` has the rule that decides a claim of any paper.
"""
