"""Finds every pattern that matches a subject, in one pass over the subject's levels."""

from __future__ import annotations

from typing import Generic, TypeVar

from broker.messages import ANY, LITERAL, PREFIX, Level

T = TypeVar("T")


class _Node(Generic[T]):
    """Its dicts are made when first needed, as most nodes are leaves."""

    def __init__(self, repeats: bool) -> None:
        self.repeats = repeats  # reached by ANY, so it also takes any further level
        self.values: dict[T, None] | None = None
        self.literals: dict[str, _Node[T]] | None = None
        self.prefixes: dict[str, _Node[T]] | None = None
        self.prefix_lengths: list[int] | None = None
        self.any: _Node[T] | None = None

    def leads_on(self) -> bool:
        return bool(self.literals or self.prefixes or self.any is not None)

    def child(self, level: Level) -> _Node[T]:
        kind, text = level
        if kind == ANY:
            self.any = self.any or _Node(True)
            return self.any
        if kind == LITERAL:
            children = self.literals = self.literals or {}
        else:
            children = self.prefixes = self.prefixes or {}
        if text not in children:
            children[text] = _Node(False)
            if kind == PREFIX:
                self.prefix_lengths = sorted({len(text), *(self.prefix_lengths or [])})
        return children[text]

    def prune(self, level: Level) -> None:
        kind, text = level
        children = self.literals if kind == LITERAL else self.prefixes
        if kind == ANY:
            self.any = None
        elif children is not None:
            del children[text]


class Trie(Generic[T]):
    def __init__(self) -> None:
        self._root: _Node[T] = _Node(False)

    def add(self, levels: list[Level], value: T) -> None:
        node = self._root
        for level in levels:
            node = node.child(level)
        node.values = node.values or {}
        node.values[value] = None

    def remove(self, levels: list[Level], value: T) -> None:
        path = [self._root]
        for level in levels:
            path.append(path[-1].child(level))
        values = path[-1].values
        if values is not None:
            values.pop(value, None)
        for level in reversed(levels):
            node = path.pop()
            if node.values or node.leads_on():
                break
            path[-1].prune(level)

    def match(self, subject: str) -> list[T]:
        found: list[T] = []
        for node in self._reach(subject):
            if node.values:
                found.extend(node.values)
        return found

    def matches_below(self, subject: str) -> bool:
        """Whether any pattern might match a longer subject that starts with this one."""
        return any(node.repeats or node.leads_on() for node in self._reach(subject))

    def _reach(self, subject: str) -> dict[_Node[T], None]:
        """All the nodes are followed side by side, so no pattern can cause backtracking."""
        nodes: dict[_Node[T], None] = {}
        self._enter(self._root, nodes)
        for level in subject.split("/"):
            reached: dict[_Node[T], None] = {}
            for node in nodes:
                if node.repeats:
                    self._enter(node, reached)
                if node.literals:
                    self._enter(node.literals.get(level), reached)
                if node.prefixes and node.prefix_lengths:
                    for length in node.prefix_lengths:
                        self._enter(node.prefixes.get(level[:length]), reached)
            nodes = reached
            if not nodes:
                break
        return nodes

    def _enter(self, node: _Node[T] | None, nodes: dict[_Node[T], None]) -> None:
        while node is not None and node not in nodes:
            nodes[node] = None
            node = node.any
