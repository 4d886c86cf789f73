"""Parses the RE2 syntax that Kafka consumers subscribe with into a tree.

Topic names are ASCII, so a character class is the set of ASCII characters in it.
"""

from __future__ import annotations

import re
import string
import unicodedata
from functools import cache
from typing import Final, NamedTuple

from broker.groups.errors import InvalidRegularExpression

MAX_CHARS: Final = 4096  # parsed in one turn of the loop
MAX_DEPTH: Final = 100
MAX_REPEAT: Final = 1000  # as in RE2


class Chars(NamedTuple):
    allowed: frozenset[str]


class Anchor(NamedTuple):
    kind: str  # A (start), z (end), b (word boundary) or B (anywhere else)


class Series(NamedTuple):
    parts: list[Node]


class Choice(NamedTuple):
    options: list[Node]


class Repeat(NamedTuple):
    body: Node
    least: int
    most: int | None


Node = Chars | Anchor | Series | Choice | Repeat

WORD: Final = frozenset(string.ascii_letters + string.digits + "_")
_ASCII: Final = frozenset(map(chr, range(128)))
_CATEGORIES: Final = (
    "C Cc Cf Co Cs L Ll Lm Lo Lt Lu M Mc Me Mn N Nd Nl No P Pc Pd Pe Pf Pi Po Ps S Sc Sk Sm So "
    "Z Zl Zp Zs"
)
_CLASSES: Final = {
    name: frozenset(chars)
    for names, chars in (
        ("d digit", string.digits),
        ("w word", WORD),
        ("s space", string.whitespace),
        ("alpha Latin", string.ascii_letters),
        ("lower", string.ascii_lowercase),
        ("upper", string.ascii_uppercase),
        ("alnum", string.ascii_letters + string.digits),
        ("xdigit", string.hexdigits),
        ("punct", string.punctuation),
        ("blank", " \t"),
        ("ascii graph print Any", _ASCII),
    )
    for name in names.split()
} | {
    category: frozenset(it for it in _ASCII if unicodedata.category(it).startswith(category))
    for category in _CATEGORIES.split()
}
_BOUNDS: Final = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_REPEAT: Final = r"([*+?])\??|\{(\d{1,9})(,?)(\d{0,9})\}\??"


def parse(pattern: str) -> Node:
    if len(pattern) > MAX_CHARS:
        raise invalid(pattern, f"it has {len(pattern)} characters, over the limit of {MAX_CHARS}")
    parser = _Parser(pattern)
    tree = parser.choice(0)
    if parser.at < len(pattern):
        raise invalid(pattern, "a ) closes nothing")
    return tree


def invalid(pattern: str, why: str) -> InvalidRegularExpression:
    text = f"{pattern[:200]!r} is not a valid regular expression: {why}"
    return InvalidRegularExpression(text)


@cache
def _compiled(token: str) -> re.Pattern[str]:
    return re.compile(token, re.DOTALL)


class _Parser:
    def __init__(self, pattern: str) -> None:
        self.at = 0
        self._pattern = pattern
        self._any_case = False

    def choice(self, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise self._invalid(f"its groups nest deeper than the limit of {MAX_DEPTH}")
        options: list[list[Node]] = [[]]
        while self._pattern[self.at : self.at + 1] not in ("", ")"):
            if self._take(r"\|"):
                options.append([])
            elif flags := self._take(r"\(\?([imsU]*)-?([imsU]*)\)"):
                self._set_flags(flags)
            else:
                options[-1].append(self._repeated(self._atom(depth)))
        return Choice([Series(parts) for parts in options])

    def _repeated(self, body: Node) -> Node:
        found = self._take(_REPEAT)
        if not found:
            return body
        sign, least, comma, most = found.groups()
        if sign:
            return Repeat(body, *_BOUNDS[sign])
        bounds = [int(bound) for bound in (least, most if comma else least) if bound]
        if not bounds[0] <= bounds[-1] <= MAX_REPEAT:
            raise self._invalid(f"{found[0]} is not a count from 0 to {MAX_REPEAT}")
        return Repeat(body, bounds[0], bounds[1] if len(bounds) > 1 else None)

    def _atom(self, depth: int) -> Node:
        if found := self._take(_REPEAT):
            raise self._invalid(f"{found[0]} has nothing to repeat")
        if found := self._take(r"\((?:\?P?<\w+>|\?([imsU]*)-?([imsU]*):|(?!\?))"):
            return self._group(found, depth)
        if self._take(r"\("):
            raise self._invalid("RE2 has no look-around")
        if found := self._take(r"(\^)|(\$)|\\([AzbB])"):
            return Anchor(found[3] or ("A" if found[1] else "z"))
        if found := self._take(r"\\Q(.*?)(?:\\E|\Z)"):
            return Series([Chars(self._cased(frozenset(char))) for char in found[1]])
        if self._take(r"\."):
            return Chars(_ASCII)
        if found := self._take(r"\[(\^?)"):
            inside = self._cased(self._bracket())
            return Chars(_ASCII - inside if found[1] else inside)
        named = self._named_class()
        return Chars(self._cased(frozenset(self._char()) if named is None else named))

    def _group(self, opening: re.Match[str], depth: int) -> Node:
        outside = self._any_case
        self._set_flags(opening)
        inside = self.choice(depth + 1)
        self._any_case = outside
        if not self._take(r"\)"):
            raise self._invalid("a ( is not closed")
        return inside

    def _bracket(self) -> frozenset[str]:
        chars: set[str] = set()
        start = self.at
        while self.at == start or not self._take(r"\]"):
            if posix := self._take(r"\[:(\^?)(\w{1,9}):\]"):
                chars |= self._class(posix[2], negated=bool(posix[1]))
            elif (named := self._named_class()) is not None:
                chars |= named
            else:
                first = self._char()
                last = self._char() if self._take(r"-(?!\])") else first
                if last < first:
                    raise self._invalid(f"the range {first}-{last} runs backwards")
                chars.update(map(chr, range(ord(first), min(ord(last), 127) + 1)))
        return frozenset(chars)

    def _named_class(self) -> frozenset[str] | None:
        if found := self._take(r"\\([dwsDWS])"):
            return self._class(found[1].lower(), negated=found[1].isupper())
        if found := self._take(r"\\([pP])(?:(\w)|\{(\^?)(\w{1,30})\})"):
            return self._class(found[2] or found[4], negated=(found[1] == "P") != bool(found[3]))
        return None

    def _class(self, name: str, *, negated: bool) -> frozenset[str]:
        if name not in _CLASSES:
            raise self._invalid(f"there is no character class {name!r}")
        return _ASCII - _CLASSES[name] if negated else _CLASSES[name]

    def _char(self) -> str:
        if found := self._take(
            r"\\x(?:([0-9a-fA-F]{2})|\{((?:10|0?[0-9a-fA-F])?[0-9a-fA-F]{1,4})\})"
        ):
            return chr(int(found[1] or found[2], 16))
        if found := self._take(r"\\(0[0-7]{0,2}|[1-7][0-7]{1,2})"):  # a lone digit would refer back
            return chr(int(found[1], 8))
        if found := self._take(r"\\([afnrtv])"):
            return "\a\f\n\r\t\v"["afnrtv".index(found[1])]
        if found := self._take(r"\\([^a-zA-Z0-9])|([^\\])"):
            return found[1] or found[2]
        escape = self._pattern[self.at : self.at + 2]
        raise self._invalid(f"RE2 has no {escape}" if escape else "a [ is not closed")

    def _set_flags(self, flags: re.Match[str]) -> None:
        """Only `i` can change what matches a topic name."""
        self._any_case = (self._any_case or "i" in (flags[1] or "")) and "i" not in (flags[2] or "")

    def _cased(self, chars: frozenset[str]) -> frozenset[str]:
        return chars | set("".join(chars & _ASCII).swapcase()) if self._any_case else chars

    def _take(self, token: str) -> re.Match[str] | None:
        found = _compiled(token).match(self._pattern, self.at)
        if found:
            self.at = found.end()
        return found

    def _invalid(self, why: str) -> InvalidRegularExpression:
        return invalid(self._pattern, why)
