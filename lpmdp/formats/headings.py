"""Which row of a table is its header, and which role each column has."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from lpmdp.errors import InputError, one_of
from lpmdp.formats.columns import is_amount
from lpmdp.model.cells import point_in
from lpmdp.model.parameters import several

#: The header is looked for in this many lines.
TITLE_LINES = 100

#: The headings of each role, best first, without case, spaces or punctuation. Any other role is
#: headed by its name.
HEADINGS = {
    "state": "state idstatefrom fromstate statefrom currentstate from s observation obs source",
    "action": "action idaction a",
    "next_state": "nextstate idstateto tostate stateto statenext newstate next to snext nexts sp "
    "sprime nextobservation nextobs successor destination target",
    "probability": "probability prob p transitionprobability",
    "reward": "reward rewards r",
    "cost": "cost costs",
    "terminated": "terminated terminal done",
    "count": "count counts",
    "outcome": "idoutcome outcome model scenario",
    "noise": "noise w outcome demand",
    "episode": "episode episodeid unit unitid trajectory run",
    "time": "step timestep t time timestamp period date day week month year",
}
NUMBERS = "probability", "lower", "upper", "reward", "cost", "radius"

Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Layout:
    """The columns that one kind of table has."""

    required: Sequence[str]
    optional: Sequence[str]
    #: A header to show in messages.
    example: str
    #: What the other columns of a wide table are headed by, `state` or `action`, if it may be one.
    across: str | None = None
    #: Whether cells must keep their spelling, since 3.50 says more than 3.5.
    is_verbatim: bool = False
    #: Whether the user can say which column has which role.
    is_nameable: bool = False
    #: The user's own headings or positions for some roles. With none, no column has the role.
    named: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def naming(self, columns: Any) -> "Layout":
        """With `{role: heading}`. A position from 1 will do, and so will a list of either."""
        if not isinstance(columns, Mapping | None):
            raise InputError(f'`columns` is {columns!r}. Give a mapping, as {{"state": "From"}}.')
        roles = *self.required, *self.optional
        named = {
            one_of(role, roles, "role of a column"): [str(x) for x in several(given) if x or x == 0]
            for role, given in (columns or {}).items()
        }
        return replace(self, is_nameable=True, named=named)

    def without(self, *roles: str) -> "Layout":
        """Without what the user said of these roles."""
        return replace(self, named={r: given for r, given in self.named.items() if r not in roles})

    @property
    def by_position(self) -> list[str]:
        """The roles whose columns the user gave by position."""
        return [r for r, given in self.named.items() if re.fullmatch(r"[\d, ]+", "".join(given))]

    def roles(self, header: Sequence[str]) -> dict[str, list[int]]:
        """The positions of each role that `header` has."""
        roles = {role: _positions(given, header) for role, given in self.named.items()}
        taken = {index for found in roles.values() for index in found}
        names = ["" if i in taken else simplified(heading) for i, heading in enumerate(header)]
        for role in *self.required, *self.optional:
            if role not in roles:
                known = HEADINGS.get(role, role.replace("-", "")).split()
                roles[role] = [names.index(x) for x in known if x in names][:1]
        return {role: found for role, found in roles.items() if found}


def simplified(heading: str) -> str:
    """`Next State (m)` is `nextstate`, and `s'` is `snext`."""
    if heading[:1].isdigit():  # The search for the header of a wide table meets many numbers.
        return heading
    words = re.sub(r"(?<=.)[(\[][^(\[]*[)\]]", "", heading.strip()).casefold()
    return re.sub(r"[\W_]", "", re.sub(r"^(s|state)['′’]$", r"\1next", words))


def likeness(cell: Any) -> Any:
    """What a heading shares with the state or action that it names."""
    text = " ".join(str(cell).casefold().split())
    return text if (point := point_in(text)) is None else point


def named_by(heading: str) -> list[Any]:
    """The likenesses that a heading may stand for: `P(Good)` and `to Good` may be `Good`."""
    inner = re.sub(r"(?i)^(?:(?:to|p|prob)[ _]+(.+)|(?:p|pr|prob)\((.+)\))$", r"\1\2", heading)
    return [likeness(heading), likeness(inner)]


def _positions(given: Sequence[str], header: Sequence[str]) -> list[int]:
    """Where these columns are, or nothing unless all are there. Commas may separate them."""
    exact = [x.strip() for x in header]
    loose = [x.casefold() for x in exact]
    found = []
    for entry in given:
        for name in [entry] if entry in exact else map(str.strip, entry.split(",")):
            if name.isdecimal() and 0 < int(name) <= len(header):
                found.append(int(name) - 1)
            elif name.casefold() in loose:
                found.append(exact.index(name) if name in exact else loose.index(name.casefold()))
            else:
                return []
    return found


def find_header(splits: Mapping[str, Rows], layout: Layout) -> tuple[int, str, list[str]] | None:
    """How many lines lie above the rows, the delimiter, and the header.

    `splits` has the first lines as each delimiter cuts them. The header is the line that names
    most roles; or else the top of a matrix; or else the user has given positions.
    """
    by_position = set(layout.by_position)
    by_name = replace(layout, named={**layout.named, **dict.fromkeys(by_position, ())})
    fewest = 1 if layout.required == ("noise",) else 2  # Samples need no second column.
    best, most = None, fewest - 1
    for number, delimiter, cells, below in _lines(splits, fewest):
        if best and most > len(layout.required) and number > best[0]:
            break
        found, filled = sum(map(len, by_name.roles(cells).values())), _filled(cells)
        # A title may well speak of states and actions, but then it has other words too.
        is_title = delimiter == " " and found < filled and not _is_aligned(cells, below)
        if found > most and not is_title and not _holds_numbers(cells, layout):
            best, most = (number, delimiter, list(cells)), found
    if best:
        return best
    for number, delimiter, cells, below in _lines(splits):
        is_top = layout.across and _tops_matrix(cells, below, layout.across)
        if is_top and not _holds_numbers(cells, layout):
            return number, delimiter, list(cells)
        roles = layout.roles(cells)
        if by_position and by_position <= roles.keys() and _is_aligned(cells, below or [cells]):
            recurs = any(cell in row for cell in filter(None, cells) for row in below)
            if recurs or any(map(is_amount, cells)):
                return number - 1, delimiter, [f"column {i + 1}" for i in range(len(cells))]
            return number, delimiter, list(cells)
    return None


def _lines(
    splits: Mapping[str, Rows], fewest: int = 2
) -> Iterator[tuple[int, str, Sequence[str], Rows]]:
    """Each line that a delimiter cuts: its number, that delimiter, its cells and the next rows."""
    for number in range(1, TITLE_LINES + 1):
        for delimiter, rows in splits.items():
            if number <= len(rows) and len(rows[number - 1]) >= fewest and any(rows[number - 1]):
                yield number, delimiter, rows[number - 1], list(filter(any, rows[number:]))


def _filled(cells: Sequence[str]) -> int:
    return sum(map(bool, cells))


def _is_aligned(cells: Sequence[str], below: Rows) -> bool:
    return bool(below) and _filled(cells) == _filled(below[0])


def _holds_numbers(cells: Sequence[str], layout: Layout) -> bool:
    """Whether a line is data, having a number where the user says that the numbers are."""
    roles = layout.roles(cells)
    return any(is_amount(cells[roles[r][0]]) for r in NUMBERS if r in roles and r in layout.named)


def _tops_matrix(cells: Sequence[str], below: Rows, across: str) -> bool:
    """Whether labels run along this line, and rows of a label and numbers follow."""
    if not below:
        return False
    first = next(i for i, cell in enumerate(below[0]) if cell)
    if not any(cells[first + 1 :]) or is_amount(cells[first]):
        return False
    if across == "action":
        return is_amount(next(filter(None, below[0][first + 1 :]), "0"))
    states = {likeness(row[first]) for row in below if first < len(row)}
    under = [i for i in range(first + 1, len(cells)) if states.intersection(named_by(cells[i]))]
    if not any(map(is_amount, cells)):  # Or it may be the first row of a table without a header.
        return any(cells[i] for i in under)
    return any(is_amount(row[i]) for i in under if cells[i] for row in below if i < len(row))
