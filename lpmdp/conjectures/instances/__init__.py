"""The robust problems that a search tries: their space, and how to draw, list and simplify them."""
