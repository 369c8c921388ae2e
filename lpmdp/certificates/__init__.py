"""Proofs of exact answers: writing them, and a checker that stands alone."""
