"""The forms that a conjecture takes: an expression, a Python function, or a built-in claim."""
