"""Finds the topics that a consumer's regular expression matches, without ever stalling the loop.

Python's `re` backtracks, so that `(a*)*b` could hold the broker for years. This follows all paths
through an automaton at once, in linear time, and gives way to other work every so many steps.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Final

from broker.groups import regex_syntax as syntax
from broker.groups.regex_syntax import WORD, Anchor, Chars, Choice, Node, Repeat, Series
from broker.time import Clock, TimerHandle

MAX_SIZE: Final = 20_000  # parts of an expression, once its counts are written out
STEPS_PER_TURN: Final = 10_000  # a few milliseconds


class _State:
    """A state that leads to `exits` on a character, at an anchor, or with no test, freely."""

    def __init__(self, test: Chars | Anchor | None, exits: list[_State]) -> None:
        self.test = test
        self.exits = exits


class TopicRegex:
    """Keeps `matched` up to date with the names that it is shown. A name must match whole."""

    def __init__(self, pattern: str, clock: Clock) -> None:
        self.matched: set[str] = set()
        self._pattern = pattern
        self._clock = clock
        self._size = 0
        self._accept = _State(None, [])
        self._start = self._build(syntax.parse(pattern), self._accept)
        self._unseen: list[str] = []
        self._work: Iterator[int] | None = None
        self._timer: TimerHandle | None = None

    @property
    def settled(self) -> bool:
        return self._work is None

    def consider(self, names: Iterable[str]) -> None:
        self._unseen += names
        if self._work is None:
            self._work = self._match_unseen()
            self._carry_on()

    def close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()

    def _carry_on(self) -> None:
        budget = STEPS_PER_TURN
        for steps in self._work or ():
            budget -= steps
            if budget <= 0:
                self._timer = self._clock.after(1, self._carry_on)
                return
        self._work = None

    def _match_unseen(self) -> Iterator[int]:
        """Yields the steps taken for each character."""
        while self._unseen:
            name = self._unseen.pop()
            states = {self._start}
            for at, char in enumerate(name):
                reached = _spread(states, name, at)
                states = {
                    state.exits[0]
                    for state in reached
                    if isinstance(state.test, Chars) and char in state.test.allowed
                }
                yield len(reached)
                if not states:
                    break
            if self._accept in _spread(states, name, len(name)):
                self.matched.add(name)

    def _build(self, node: Node, then: _State) -> _State:
        """The state from which matching `node` leads to `then`."""
        self._size += 1
        if self._size > MAX_SIZE:
            why = f"it repeats to more than the limit of {MAX_SIZE} parts"
            raise syntax.invalid(self._pattern, why)
        match node:
            case Series(parts):
                for part in reversed(parts):
                    then = self._build(part, then)
                return then
            case Choice(options):
                return _State(None, [self._build(option, then) for option in options])
            case Repeat():
                return self._build_repeat(node, then)
        return _State(node, [then])

    def _build_repeat(self, repeat: Repeat, then: _State) -> _State:
        start = _State(None, [then])
        if repeat.most is None:
            start.exits.append(self._build(repeat.body, start))
        else:
            for _ in range(repeat.most - repeat.least):
                start = _State(None, [self._build(repeat.body, start), then])
        for _ in range(repeat.least):
            start = self._build(repeat.body, start)
        return start


def _spread(states: set[_State], name: str, at: int) -> set[_State]:
    """The states that can be reached from these without reading a character."""
    reached, unvisited = set(states), list(states)
    while unvisited:
        state = unvisited.pop()
        if state.test is None or (isinstance(state.test, Anchor) and _holds(state.test, name, at)):
            unvisited += (each for each in state.exits if each not in reached)
            reached.update(state.exits)
    return reached


def _holds(anchor: Anchor, name: str, at: int) -> bool:
    if anchor.kind in "Az":
        return at == (0 if anchor.kind == "A" else len(name))
    boundary = (at > 0 and name[at - 1] in WORD) != (name[at : at + 1] in WORD)
    return boundary == (anchor.kind == "b")
