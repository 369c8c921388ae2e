"""The rounds of a search, the workers that play them, and the file from which they resume."""
