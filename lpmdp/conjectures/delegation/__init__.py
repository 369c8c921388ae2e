"""Searching for counterexamples to the claims about delegative reinforcement learning."""
