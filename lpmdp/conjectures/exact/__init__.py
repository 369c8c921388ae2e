"""The quantities of one instance, in exact arithmetic."""
