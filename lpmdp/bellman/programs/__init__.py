"""The steps that hand a program to a solver, through cvxpy."""
