"""The quantities of many instances at once, in floats."""
