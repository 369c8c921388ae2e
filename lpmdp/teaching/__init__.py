"""Worked solutions and exercises, in fractions."""
