"""States, actions and lists as people type them on a command line."""

import re

from lpmdp.arithmetic.rationals import parse
from lpmdp.model.labels import Label, Labels


def typed_label(text: str, labels: Labels) -> Label:
    """The label that `text` spells. Case, spaces and brackets count only to break a tie."""
    texts = [labels.text(k) for k in range(len(labels))]
    for simplified in (str, lambda name: re.sub(r"[\s()\[\]'\"]", "", name).casefold()):
        matches = [k for k, name in enumerate(texts) if simplified(name) == simplified(text)]
        if len(matches) == 1:
            return labels[matches[0]]
    number = parse(text)
    return labels[labels.index(text if number is None else number)]


def typed_list(text: str) -> list[str]:
    """The entries of a list, parted by semicolons, or else by commas, or else by spaces.

    >>> typed_list("(1/2, 3)"), typed_list("keep replace")
    (['1/2', '3'], ['keep', 'replace'])
    """
    text = text.strip().strip(",;")
    separator = next((mark for mark in ";," if mark in text), None)
    return [entry.strip() for entry in text.strip("()[]").split(separator)]
