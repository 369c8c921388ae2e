"""`verify`: solve twice, judge every claim, and report."""
