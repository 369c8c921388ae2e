"""One Bellman step: the linear program in cvxpy, and solvers that use its structure."""
