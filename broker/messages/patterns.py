"""Subjects, and the three syntaxes of a pattern over them: the mesh's, MQTT's and AMQP's."""

from __future__ import annotations

from typing import Final

from broker.errors import Invalid

# What one level of a pattern matches.
LITERAL: Final = 0
PREFIX: Final = 1  # one level that starts with the text; with no text, any one level
ANY: Final = 2  # no level, or any number

# The syntaxes of a pattern. These names are stored.
MESH_SPELLING: Final = "mesh"
MQTT_SPELLING: Final = "mqtt"
AMQP_SPELLING: Final = "amqp"

SYSTEM: Final = "$SYS"  # the first level of the subjects on which the broker describes itself

Level = tuple[int, str]
_SWAP: Final = str.maketrans("./", "/.")


def dots_to_slashes(name: str) -> str:
    """The subject of a dotted name. Its slashes become dots, so that nothing is lost."""
    return name.translate(_SWAP)


def slashes_to_dots(subject: str) -> str:
    """The dotted name of a subject: the inverse of `dots_to_slashes`."""
    return subject.translate(_SWAP)


class Pattern:
    def __init__(self, spelling: str, text: str, levels: list[Level], excludes: bool) -> None:
        self.spelling = spelling
        self.text = text
        self.levels = levels
        self.excludes = excludes

    def skips(self, subject: str) -> bool:
        """Whether a first-level wildcard keeps this pattern from a subject that starts with `$`."""
        kind, text = self.levels[0]
        return kind != LITERAL and not text and subject.startswith("$")

    def subject(self) -> str | None:
        """The one subject that it matches, if it has no wildcard."""
        if any(kind != LITERAL for kind, _ in self.levels):
            return None
        return "/".join([text for _, text in self.levels])

    def matches(self, subject: str) -> bool:
        return not self.skips(subject) and self.overlaps(literal(subject))

    def overlaps(self, other: Pattern) -> bool:
        """Whether the levels of some subject match both patterns."""
        ours, theirs = self.levels, other.levels
        seen = {(0, 0)}
        unvisited = [(0, 0)]
        while unvisited:
            i, j = unvisited.pop()
            if i == len(ours) and j == len(theirs):
                return True
            for step in _steps(ours, i, theirs, j):
                if step not in seen:
                    seen.add(step)
                    unvisited.append(step)
        return False


def _steps(ours: list[Level], i: int, theirs: list[Level], j: int) -> list[tuple[int, int]]:
    more_ours, more_theirs = i < len(ours), j < len(theirs)
    if (more_ours and ours[i][0] == ANY) or (more_theirs and theirs[j][0] == ANY):
        # An ANY ends here, or takes in the other pattern's level.
        return [(i + 1, j)] * more_ours + [(i, j + 1)] * more_theirs
    if more_ours and more_theirs and (_covers(ours[i], theirs[j]) or _covers(theirs[j], ours[i])):
        return [(i + 1, j + 1)]
    return []


def _covers(level: Level, other: Level) -> bool:
    return other[1].startswith(level[1]) if level[0] == PREFIX else level == other


def literal(subject: str) -> Pattern:
    """The pattern that matches one subject, whatever characters it has."""
    levels = [(LITERAL, level) for level in subject.split("/")]
    return Pattern(MESH_SPELLING, subject, levels, False)


def mesh_pattern(text: str) -> Pattern:
    """`*` is one level, `ord*` one with a prefix, a last `>` one or more; `!` excludes."""
    excludes = text.startswith("!")
    words = (text[1:] if excludes else text).split("/")
    levels = [(PREFIX, word[:-1]) if word.endswith("*") else (LITERAL, word) for word in words]
    if words[-1] == ">":
        levels[-1:] = [(PREFIX, ""), (ANY, "")]
    return Pattern(MESH_SPELLING, text, levels, excludes)


def mqtt_filter(text: str) -> Pattern:
    """`+` is one level and a last `#` is any number; each must fill its level."""
    words = text.split("/")
    levels: list[Level] = []
    for index, word in enumerate(words):
        if word == "+":
            levels.append((PREFIX, ""))
        elif word == "#" and index == len(words) - 1:
            levels.append((ANY, ""))
        elif not text or "+" in word or "#" in word:
            raise Invalid(
                f"{text!r} is not a topic filter: it must not be empty, '+' must fill a level, "
                "and '#' must fill the last"
            )
        else:
            levels.append((LITERAL, word))
    return Pattern(MQTT_SPELLING, text, levels, False)


def amqp_binding(text: str) -> Pattern:
    """Levels are dotted; `*` is one level and `#` is any number, anywhere."""
    wildcards = {"*": (PREFIX, ""), "#": (ANY, "")}
    levels = [wildcards.get(word, (LITERAL, word)) for word in dots_to_slashes(text).split("/")]
    return Pattern(AMQP_SPELLING, text, levels, False)


def parse(spelling: str, text: str) -> Pattern:
    if spelling == MQTT_SPELLING:
        return mqtt_filter(text)
    return amqp_binding(text) if spelling == AMQP_SPELLING else mesh_pattern(text)


def is_system(subject: str) -> bool:
    return subject.partition("/")[0] == SYSTEM


def is_bridge_state(subject: str) -> bool:
    """Whether it is `$SYS/broker/connection/ID/state`, where a bridge says that it is connected."""
    levels = subject.split("/")
    return levels[:3] == [SYSTEM, "broker", "connection"] and levels[4:] == ["state"]


def check_depth(subject: str, limit: int) -> None:
    levels = subject.count("/") + 1
    if levels > limit:
        raise Invalid(
            f"{subject[:60]!r}... has {levels} levels, more than the limit of {limit} "
            "(max_subject_levels)"
        )
