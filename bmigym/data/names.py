"""Finds the column or variable that a person means by a name."""

import fnmatch
import functools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

_UNIT = re.compile(r"\s*[(\[]([^()\[\]]*)[)\]]$")
_NUMBER = re.compile(r"(\d+)")
_LISTED = 24
_REMEMBERED = 8192  # Names. Each look-up goes through all of a wide table's columns.


@functools.lru_cache(_REMEMBERED)
def plain_name(name: str) -> str:
    """`name` without letter case, punctuation or a unit in brackets.

    >>> plain_name("Hand X (mm)"), plain_name("hand_x")
    ('handx', 'handx')
    """
    return _letters(_UNIT.sub("", _normal(name)))


def last_part(name: str) -> str:
    """A variable's own name, without those of the structs around it."""
    return name.rpartition(".")[2]


def unit_in_name(name: str) -> str | None:
    """The unit that ends a name in brackets, if any.

    >>> unit_in_name("x [mm]"), unit_in_name("x")
    ('mm', None)
    """
    found = _UNIT.search(_normal(name))
    return found[1].strip() if found else None


def match_names(wanted: str | Sequence[str], names: Sequence[str], role: str) -> list[str]:
    """The `names` that `wanted` means: one name or pattern, or several, in the order asked.

    An exact match wins; otherwise case, punctuation and a unit in brackets are ignored.
    `role` says in errors what the names were for.

    >>> match_names(["X", "unit*"], ["x (mm)", "Unit 1", "Unit 2"], "counts")
    ['x (mm)', 'Unit 1', 'Unit 2']
    """
    matched = []
    for name in [wanted] if isinstance(wanted, str) else map(str, wanted):
        matched += unambiguous(name, find_name(name, names), names, role)
    return matched


def find_name(name: str, names: Collection[str]) -> list[str]:
    """The best matches for one name or `*` pattern; none is no error."""
    if name in names:
        return [name]
    if "*" in name:
        pattern = re.compile(fnmatch.translate(_letters(name, keep="*")))
        return [other for other in names if pattern.match(plain_name(other))]
    letters = _letters(name)
    return [other for other in names if _letters(other) == letters] or [
        other for other in names if plain_name(other) == letters
    ]


def unambiguous(name: str, found: list[str], names: Iterable[str], role: str) -> list[str]:
    """`found`, the matches for `name` among `names`, if there is one, or several for a pattern."""
    if not found:
        raise ValueError(f"Nothing is named {name!r} for {role}. Choose from: {listed(names)}.")
    if len(found) > 1 and "*" not in name:
        raise ValueError(f"{name!r} for {role} could be {listed(found)}. Name one in full.")
    return found


def families(names: Iterable[str]) -> dict[str, list[str]]:
    """Names that differ only in their numbers, in order of those, by what they share.

    >>> families(["unit_10", "x", "Unit 2"])
    {'unit': ['Unit 2', 'unit_10'], 'x': ['x']}
    """
    numbered = defaultdict(list)
    for name in names:
        parts = _NUMBER.split(plain_name(name))
        numbered[" ".join(parts[::2]).strip()].append((list(map(int, parts[1::2])), name))
    return {stem: [name for _, name in sorted(family)] for stem, family in numbered.items()}


def listed(names: Iterable[str]) -> str:
    """Names for a one-line message; the middle of a long list is left out."""
    shown = list(names)
    if len(shown) > _LISTED:
        half = _LISTED // 2
        shown[half:-half] = [f"({len(shown) - _LISTED} more)"]
    return ", ".join(shown) or "nothing"


def _normal(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip()


@functools.lru_cache(_REMEMBERED)
def _letters(name: str, keep: str = "") -> str:
    return "".join(c for c in _normal(name).casefold() if c.isalnum() or c in keep)
