"""Triwire's spelling of a rule: lists of patterns, all of which one walk of a tree matches."""

from __future__ import annotations

from typing import Final

from broker.access.definitions import PATTERN_LISTS, Rights
from broker.messages import ANY, LITERAL, Pattern, mesh_pattern

USER_NAME: Final = "%u"
CLIENT_ID: Final = "%c"
VARIABLES: Final = (USER_NAME, CLIENT_ID)

# A bit for each list that has a matching pattern, in the order of `PATTERN_LISTS`.
IN_READ: Final = 1
IN_WRITE: Final = 2
IN_MANAGE: Final = 4
IN_DESCRIBE: Final = 8
EXCLUDED: Final = 4  # an exclusion's bit is so many places higher


class _Node:
    def __init__(self) -> None:
        self.literals: dict[str, _Node] = {}
        self.prefixes: dict[str, _Node] = {}
        self.prefix_lengths: tuple[int, ...] = ()
        self.variables: dict[str, _Node] = {}
        self.ending = 0  # the lists with a pattern that ends here
        self.open_ended = 0  # those with one that also takes any further levels

    def child(self, kind: int, text: str) -> _Node:
        if kind != LITERAL:
            self.prefix_lengths = tuple({*self.prefix_lengths, len(text)})
            return self.prefixes.setdefault(text, _Node())
        return (self.variables if text in VARIABLES else self.literals).setdefault(text, _Node())


class PatternRules:
    """Variables are filled in as a subject is matched, so a role's holders share one tree."""

    def __init__(self, rights: Rights) -> None:
        self.lists = 0  # those that allow anything
        self.uses_client_id = False
        self.describes_all = ">" in rights.describe and not any(
            text.startswith("!") for text in rights.describe
        )
        self._readable: list[Pattern] = []
        self._root = _Node()
        for index, field in enumerate(PATTERN_LISTS):
            for text in getattr(rights, field):
                self._add(mesh_pattern(text), 1 << index)

    def match(self, subject: str, user: str, client_id: str) -> int:
        """The bits of the lists that cover a subject, and of those that exclude it."""
        found = 0
        nodes = [self._root]
        # Neither a wildcard nor a variable stands for a first level that starts with `$`.
        reserved = subject.startswith("$")
        for level in subject.split("/"):
            reached: list[_Node | None] = []
            for node in nodes:
                reached.append(node.literals.get(level))
                for length in node.prefix_lengths:
                    if length <= len(level) and (length or not reserved):
                        reached.append(node.prefixes.get(level[:length]))
                if level and not reserved:
                    if level == user:
                        reached.append(node.variables.get(USER_NAME))
                    if level == client_id:
                        reached.append(node.variables.get(CLIENT_ID))
            nodes = [each for each in reached if each is not None]
            if not nodes:
                return found
            for node in nodes:
                found |= node.open_ended
            reserved = False
        for node in nodes:
            found |= node.ending
        return found

    def may_read_some(self, wanted: Pattern, user: str, client_id: str) -> bool:
        """Whether a `read` pattern covers any subject that `wanted` matches."""
        values = {USER_NAME: user, CLIENT_ID: client_id}
        for each in self._readable:
            if each.skips(wanted.text) or wanted.skips(each.text):
                continue
            filled = _filled(each, values) if "%" in each.text else each
            if filled is not None and wanted.overlaps(filled):
                return True
        return False

    def _add(self, pattern: Pattern, bit: int) -> None:
        if pattern.excludes:
            bit <<= EXCLUDED
        else:
            self.lists |= bit
            if bit == IN_READ:
                self._readable.append(pattern)
        self.uses_client_id = self.uses_client_id or (LITERAL, CLIENT_ID) in pattern.levels
        node = self._root
        for kind, text in pattern.levels:
            if kind == ANY:
                node.open_ended |= bit
                return
            node = node.child(kind, text)
        node.ending |= bit


def _filled(pattern: Pattern, values: dict[str, str]) -> Pattern | None:
    """The pattern with its variables as plain levels, or None if one cannot be a level there."""
    levels = list(pattern.levels)
    for index, (kind, text) in enumerate(pattern.levels):
        if kind == LITERAL and text in values:
            value = values[text]
            if not value or "/" in value or (index == 0 and value.startswith("$")):
                return None
            levels[index] = (LITERAL, value)
    return Pattern(pattern.spelling, pattern.text, levels, False)
