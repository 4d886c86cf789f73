"""Finds the one policy that applies to a name."""

import re
from bisect import insort
from collections.abc import Callable, Iterator
from heapq import merge
from typing import Final, NamedTuple

from broker.access import Expression
from broker.errors import Invalid, LimitReached
from broker.policies.definition import PolicyDefinition

# Declaring a queue tries, in one turn, every pattern that its name could match by how it starts.
MAX_SAME_START: Final = 500
# The plain characters after a `^`, less any that a count follows.
_START: Final = re.compile(r"\^((?:(?:[\w:/@=,-]|\\[.:/@=,_-])(?![*?{]))*)")


class _Entry(NamedTuple):
    rank: tuple[int, str]  # the highest priority first, and then by name
    policy: PolicyDefinition
    reach: frozenset[str]
    expression: Expression


class Matcher:
    """Holds policies by the text that their patterns start with, so thousands cost as few do."""

    def __init__(self) -> None:
        self._by_name: dict[str, _Entry] = {}
        self._by_start: dict[str, list[_Entry]] = {}

    def __len__(self) -> int:
        return len(self._by_name)

    def __iter__(self) -> Iterator[PolicyDefinition]:
        return (entry.policy for entry in self._by_name.values())

    def copy(self) -> "Matcher":
        twin = Matcher()
        twin._by_name = dict(self._by_name)
        twin._by_start = {start: list(entries) for start, entries in self._by_start.items()}
        return twin

    def get(self, name: str) -> PolicyDefinition | None:
        entry = self._by_name.get(name)
        return None if entry is None else entry.policy

    def put(self, policy: PolicyDefinition) -> None:
        """Raises `Invalid` or `LimitReached` before it changes anything."""
        try:
            expression = Expression(policy.pattern)
        except Invalid as error:
            raise Invalid(str(error), "setting", "pattern") from None
        start = _start_of(policy.pattern)
        others = [each for each in self._by_start.get(start, ()) if each.policy.name != policy.name]
        if len(others) >= MAX_SAME_START:
            text = f"{MAX_SAME_START} patterns start as this one does, which is the most"
            raise LimitReached(f"{text}; start it with ^ and more of a name", "setting", "pattern")
        self.remove(policy.name)
        entry = _Entry((-policy.priority, policy.name), policy, policy.reach(), expression)
        self._by_name[policy.name] = entry
        insort(self._by_start.setdefault(start, []), entry)

    def remove(self, name: str) -> None:
        if entry := self._by_name.pop(name, None):
            start = _start_of(entry.policy.pattern)
            self._by_start[start].remove(entry)
            if not self._by_start[start]:
                del self._by_start[start]

    def best(
        self, name: str, type: str, permitted: Callable[[PolicyDefinition, str, str], bool]
    ) -> PolicyDefinition | None:
        """The first by rank that matches a name, suits this type of thing and is `permitted`."""
        if not self._by_name:
            return None
        starts = (self._by_start.get(name[:length]) for length in range(len(name) + 1))
        for entry in merge(*filter(None, starts)):
            matches = type in entry.reach and entry.expression.search(name)
            if matches and permitted(entry.policy, name, type):
                return entry.policy
        return None


def _start_of(pattern: str) -> str:
    """What every name that the pattern matches starts with, as far as that is plain to see."""
    found = None if "|" in pattern else _START.match(pattern)
    return found[1].replace("\\", "") if found else ""
