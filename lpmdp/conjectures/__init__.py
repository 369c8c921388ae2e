"""Searching for counterexamples and extremal instances."""
