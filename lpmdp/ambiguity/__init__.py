"""The sets of laws that nature chooses from."""
