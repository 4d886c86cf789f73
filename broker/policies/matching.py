"""Finds the one policy that applies to a name."""

import re
from bisect import insort
from collections import Counter
from collections.abc import Callable, Iterator
from heapq import merge
from typing import Final, NamedTuple

from broker.access import Expression
from broker.errors import Invalid, LimitReached
from broker.policies.definition import PolicyDefinition

# Declaring a queue tries, in one turn, every pattern whose plain start is in its name.
MAX_SAME_START: Final = 500
# The plain characters that a pattern starts with, after any `^`, less one that a count follows.
_START: Final = re.compile(r"\^?((?:(?:[\w:/@=,-]|\\[.:/@=,_-])(?![*?{]))*)")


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
        self._lengths: Counter[int] = Counter()  # of the starts, so that no others are looked up

    def __len__(self) -> int:
        return len(self._by_name)

    def __iter__(self) -> Iterator[PolicyDefinition]:
        return (entry.policy for entry in self._by_name.values())

    def copy(self) -> "Matcher":
        twin = Matcher()
        twin._by_name = dict(self._by_name)
        twin._by_start = {start: list(entries) for start, entries in self._by_start.items()}
        twin._lengths = self._lengths.copy()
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
            raise LimitReached(f"{text}; start it with more of a name", "setting", "pattern")
        self.remove(policy.name)
        entry = _Entry((-policy.priority, policy.name), policy, policy.reach(), expression)
        self._by_name[policy.name] = entry
        self._lengths[len(start)] += 1
        insort(self._by_start.setdefault(start, []), entry)

    def remove(self, name: str) -> None:
        if entry := self._by_name.pop(name, None):
            start = _start_of(entry.policy.pattern)
            self._by_start[start].remove(entry)
            self._lengths -= Counter([len(start)])
            if not self._by_start[start]:
                del self._by_start[start]

    def best(
        self, name: str, type: str, permitted: Callable[[PolicyDefinition, str, str], bool]
    ) -> PolicyDefinition | None:
        """The first by rank that matches a name, suits this type of thing and is `permitted`."""
        if not self._by_name:
            return None
        parts = {name[at : at + n] for n in self._lengths for at in range(len(name) - n + 1)}
        for entry in merge(*(self._by_start[start] for start in parts & self._by_start.keys())):
            matches = type in entry.reach and entry.expression.search(name)
            if matches and permitted(entry.policy, name, type):
                return entry.policy
        return None


def _start_of(pattern: str) -> str:
    """The text that every match of the pattern starts with, as far as that is plain to see."""
    found = None if "|" in pattern else _START.match(pattern)
    return found[1].replace("\\", "") if found else ""
