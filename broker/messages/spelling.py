"""Finds the slips that make a valid pattern, tag filter or name match other than was meant."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple


class Slip(NamedTuple):
    """`meant` is the likely right spelling."""

    text: str
    problem: str
    meant: str

    def __str__(self) -> str:
        return f"{self.text!r}: {self.problem}; did you mean {self.meant!r}?"


def pattern_slip(text: str) -> Slip | None:
    """Notice MQTT's and AMQP's wildcards, which are plain characters in a pattern of the mesh."""
    bare = text.strip().removeprefix("!").strip()
    problems = [] if text.removeprefix("!") == bare else ["its outer spaces are part of it"]
    levels = bare.split("/")
    words = levels[-1].split(".")
    dotted = len(words) > 1 and not {"*", "#", ">", "+"}.isdisjoint(words)
    if dotted:
        levels[-1:] = words
        problems.append("levels are split by / and not by dots")
    if "+" in levels:
        levels = ["*" if level == "+" else level for level in levels]
        problems.append("one level is * and not +")
    if levels[-1] in ("#", "**"):
        problems.append(f"the rest of a subject is > and not {levels[-1]}")
        levels[-1] = ">"
    if {"#", ">", "**"}.intersection(levels[:-1]):
        levels[:-1] = ["*" if level in ("#", ">", "**") else level for level in levels[:-1]]
        problems.append("only the last level can stand for several")
    meant = "!" * text.lstrip().startswith("!") + "/".join(levels)
    return Slip(text, ", and ".join(problems), meant) if problems else None


def binding_key_slip(text: str) -> Slip | None:
    """Notice the other syntaxes' wildcards in the binding key of a topic exchange."""
    words = re.split("[./]", text.strip())
    meant = ".".join({"+": "*", ">": "#"}.get(word, word) for word in words)
    if meant == text or {"*", "#", "+", ">"}.isdisjoint(words):
        return name_slip(text)
    return Slip(text, "words are split by dots, * is one word and # is any number", meant)


def tags_slip(text: str) -> Slip | None:
    """Notice other separators than `||`. No tag of a message can hold a comma."""
    tags = [tag.strip() for tag in re.split(r"\|+|,", text)]
    if len(tags) == text.count("||") + 1:
        return None
    return Slip(text, "tags are joined by ||", " || ".join(filter(None, tags)) or "*")


def name_slip(text: str) -> Slip | None:
    if text == text.strip():
        return None
    return Slip(text, "its outer spaces are part of it", text.strip())


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """The end of an error about an unknown name: the known one that is most like it, if any is."""
    near = get_close_matches(name[:100], list(known), 1)
    return f"; did you mean {near[0]}?" if near else ""
