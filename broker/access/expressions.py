"""RabbitMQ's regular expressions, matched without backtracking so that none can stall the loop.

Python's parser reads the expression. Its matcher is not used, since `(a*)*b` would hold it for
years. Instead each state of an automaton keeps the set of positions at which it has been reached,
as the bits of an integer, so a search takes at most one step for each state and position.
"""

import re
import string
import warnings
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from re import _parser  # type: ignore[attr-defined]
from typing import Any, Final

from broker.errors import Invalid

MAX_STATES: Final = 10_000  # once counts such as `{3}` are written out
MAX_TEXT: Final = 1024  # a longer text matches nothing; AMQP's names and keys have 255 bytes

_WORD: Final = string.ascii_letters + string.digits + "_"
_CATEGORIES: Final = {"DIGIT": string.digits, "SPACE": string.whitespace, "WORD": _WORD}
_POSIX: Final = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": re.escape(string.punctuation),
    "space": r"\s",
    "upper": "A-Z",
    "word": r"\w",
    "xdigit": "0-9a-fA-F",
}
# What PCRE spells otherwise than Python does. The last choice passes over any other escape.
_PCRE: Final = re.compile(
    r"\\Q(.*?)(?:\\E|\Z)|\[:(\w+):\]|\A\^(\(\?[is]+\))|(\\[dsw])-|\(\?<(?=\w)|\\.", re.DOTALL
)


class _Text:
    """The text being searched. Bit N of a mask is the position before its Nth character."""

    def __init__(self, text: str) -> None:
        self.end = 1 << len(text)
        self.everywhere = 2 * self.end - 1
        self.positions: dict[str, int] = {}
        self.tested: dict[_State, int] = {}
        for index, char in enumerate(text):
            self.positions[char] = self.positions.get(char, 0) | 1 << index

    def where(self, accepts: Callable[[str], bool]) -> int:
        return sum(mask for char, mask in self.positions.items() if accepts(char))


Test = Callable[[_Text], int]


class _State:
    """Leads to `exits` from the positions that pass its test, taking a character if it `reads`."""

    def __init__(self, test: Test | None, reads: bool, exits: "list[_State]") -> None:
        self.test = test
        self.reads = reads
        self.exits = exits


class Expression:
    """A PCRE expression with no back-references. Raises `Invalid` for any other."""

    def __init__(self, text: str, caseless: bool = False) -> None:
        self.text = text
        self._states = 0
        self._accept = _State(None, False, [])
        try:
            self._count(len(text) // 2)
            with warnings.catch_warnings(action="ignore"):
                tree = _parser.parse(_PCRE.sub(_respelled, text), re.I if caseless else 0)
            self._start = self._series(tree, self._accept, tree.state.flags, False)
        except (re.error, OverflowError, RecursionError, ValueError) as error:
            why = "it is nested too deeply" if isinstance(error, RecursionError) else error
            raise Invalid(f"{text[:200]!r} is not a valid regular expression: {why}") from None

    def search(self, text: str) -> bool:
        """Whether it matches anywhere in the text."""
        if len(text) > MAX_TEXT:
            return False
        return bool(_run(self._start, self._accept, False, _Text(text), first=True))

    def _count(self, states: int) -> None:
        self._states += states
        if self._states > MAX_STATES:
            raise re.error(f"it has over {MAX_STATES} parts, with its counts written out")

    def _series(self, items: Iterable[Any], then: _State, flags: int, backward: bool) -> _State:
        """The state from which matching the items leads to `then`."""
        self._count(1)
        for code, value in list(items)[:: 1 if backward else -1]:
            self._count(1)
            then = self._item(code.name, value, then, flags, backward)
        return then

    def _item(self, code: str, value: Any, then: _State, flags: int, backward: bool) -> _State:
        match code:
            case "LITERAL" if not flags & re.I:
                return _State(lambda text: text.positions.get(chr(value), 0), True, [then])
            case "LITERAL" | "NOT_LITERAL" | "IN" | "ANY":
                accepts = _character_test(code, value, flags)
                return _State(lambda text: text.where(accepts), True, [then])
            case "AT":
                return _State(partial(_anchor, value.name, flags), False, [then])
            case "SUBPATTERN":
                return self._series(value[3], then, (flags | value[1]) & ~value[2], backward)
            case "BRANCH":
                return _State(
                    None, False, [self._series(o, then, flags, backward) for o in value[1]]
                )
            case "MAX_REPEAT" | "MIN_REPEAT":
                return self._repeat(value, then, flags, backward)
            case "ASSERT" | "ASSERT_NOT":
                return _State(self._look_around(value, flags, code != "ASSERT"), False, [then])
            case "FAILURE":
                return _State(None, False, [])
        raise re.error("back-references, conditions and atomic or possessive parts are not served")

    def _repeat(self, repeat: Any, then: _State, flags: int, backward: bool) -> _State:
        least, most, body = repeat
        start = _State(None, False, [then])
        if most == _parser.MAXREPEAT:
            start.exits.insert(0, self._series(body, start, flags, backward))
        else:
            for _ in range(most - least):
                start = _State(None, False, [self._series(body, start, flags, backward), then])
        for _ in range(least):
            start = self._series(body, start, flags, backward)
        return start

    def _look_around(self, look: Any, flags: int, negated: bool) -> Test:
        """A look-ahead holds wherever its body arrives when it is run backward from everywhere."""
        ahead, accept = look[0] > 0, _State(None, False, [])
        start = self._series(look[1], accept, flags, ahead)
        return lambda text: _run(start, accept, ahead, text) ^ (text.everywhere if negated else 0)


@lru_cache(maxsize=1024)
def expression(text: str) -> Expression:
    """The compiled form of an expression, shared between those who use the same text."""
    return Expression(text)


def _run(start: _State, accept: _State, backward: bool, text: _Text, first: bool = False) -> int:
    """The positions at which `accept` is reached from any position; with `first`, some of them."""
    reached = {start: text.everywhere}
    unvisited = {start: text.everywhere}
    while unvisited and not (first and accept in reached):
        state, positions = unvisited.popitem()
        if state.test is not None:
            if state not in text.tested:
                text.tested[state] = state.test(text)
            passing = text.tested[state]
            if state.reads and backward:
                positions = positions >> 1 & passing
            else:
                positions = (positions & passing) << state.reads
        for each in state.exits:
            if new := positions & ~reached.get(each, 0):
                reached[each] = reached.get(each, 0) | new
                unvisited[each] = unvisited.get(each, 0) | new
    return reached.get(accept, 0)


def _character_test(code: str, value: Any, flags: int) -> Callable[[str], bool]:
    if code == "ANY":
        return lambda char: char != "\n" or bool(flags & re.S)
    members = [(c.name, v) for c, v in value] if code == "IN" else [("LITERAL", value)]
    negated = code == "NOT_LITERAL" or members[0][0] == "NEGATE"

    def accepts(char: str) -> bool:
        cases = {char, char.swapcase()} if flags & re.I and char.isascii() else {char}
        return negated != any(_is_member(each, *member) for each in cases for member in members)

    return accepts


def _is_member(char: str, code: str, value: Any) -> bool:
    if code == "RANGE":
        return bool(value[0] <= ord(char) <= value[1])
    if code == "CATEGORY":
        return (char in _CATEGORIES[value.name.rpartition("_")[2]]) != ("_NOT_" in value.name)
    return code == "LITERAL" and ord(char) == value


def _anchor(name: str, flags: int, text: _Text) -> int:
    breaks = text.positions.get("\n", 0)
    match name:
        case "AT_BEGINNING":
            return 1 | (breaks << 1 if flags & re.M else 0)
        case "AT_BEGINNING_STRING":
            return 1
        case "AT_END":
            return text.end | (breaks if flags & re.M else breaks & text.end >> 1)
        case "AT_END_STRING":
            return text.end
    words = text.where(_WORD.__contains__)
    return words ^ words << 1 ^ (0 if name == "AT_BOUNDARY" else text.everywhere)


def _respelled(found: re.Match[str]) -> str:
    if found[1] is not None:
        return re.escape(found[1])
    if found[2] is not None:
        if found[2] not in _POSIX:
            raise re.error(f"there is no character class {found[0]}")
        return _POSIX[found[2]]
    if found[3] is not None:  # Python wants flags first
        return f"{found[3]}^"
    if found[4] is not None:  # in `[\w-.]` the hyphen is a member, and starts no range
        return f"{found[4]}\\-"
    return {"(?<": "(?P<", r"\z": r"\Z"}.get(found[0], found[0])
