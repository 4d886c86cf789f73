"""RabbitMQ's spelling of a rule: expressions over names, and topic permissions over keys.

A subject is a routing key of `amq.topic`, as it is to RabbitMQ's MQTT plugin.
"""

import re
from collections.abc import Iterator
from typing import Final

from broker.access.definitions import Expressions, TopicPermission
from broker.access.expressions import expression
from broker.access.rights import (
    CLUSTER,
    DESCRIBING,
    EVERY_RIGHT,
    EXCHANGE,
    OWNING,
    QUEUE,
    SUBJECT,
    TOPIC,
    Right,
)
from broker.errors import Invalid
from broker.messages import DOTTED_MESH, MESH, is_system, slashes_to_dots

DEFAULT_EXCHANGE: Final = "amq.default"
_VARIABLE: Final = re.compile(r"\{(username|vhost|client_id)\}")
# Wildcard bindings are tried in place of a key's first so many words.
_WILDCARD_DEPTH: Final = 16


def granted(rules: Expressions, kind: str, name: str) -> int:
    """The rights that a user's three expressions give."""
    if kind == SUBJECT:
        return 0 if is_system(name) else _on_subject(rules, slashes_to_dots(name))
    if kind not in (QUEUE, TOPIC, EXCHANGE):
        managed = kind != CLUSTER and _matches(rules.configure, name)
        return EVERY_RIGHT & ~OWNING if managed else 0
    if kind == EXCHANGE:
        name = {"": DEFAULT_EXCHANGE, MESH: DOTTED_MESH}.get(name, name)
    # RabbitMQ checks nothing for a passive declaration.
    rights = Right.FIND | (Right.SEND if _matches(rules.write, DEFAULT_EXCHANGE) else 0)
    if _matches(rules.configure, name):
        rights |= Right.MANAGE | Right.DECLARE | DESCRIBING
    if _matches(rules.write, name):
        rights |= Right.WRITE | Right.BIND | DESCRIBING
    if _matches(rules.read, name):
        rights |= Right.READ | Right.SEE_OFFSETS | DESCRIBING
    return rights


def _on_subject(rules: Expressions, key: str) -> int:
    rights = Right.WRITE if _matches(rules.write, DOTTED_MESH) else 0
    if _matches(rules.read, DOTTED_MESH):
        # A topic's records pass on its subject, and `amq.topic` alone must not open them.
        rights |= Right.READ | (Right.READ_RECORDS if _matches(rules.read, key) else 0)
    return rights


class TopicRules:
    """One user's topic permissions. They grant nothing, and deny the keys that none matches."""

    def __init__(self, rules: list[TopicPermission], variables: dict[str, str]) -> None:
        self._rules = rules
        self._variables = variables

    def allow(self, right: Right, exchange: str, key: str) -> bool:
        """Whether the user may publish with a routing key, or with READ bind with it."""
        texts = self._texts(right, exchange)
        return not texts or any(_matches(text, key) for text in texts)

    def denied(self, key: str) -> int:
        """The rights that they take away from a key of `amq.topic`, on every protocol."""
        writable = self.allow(Right.WRITE, DOTTED_MESH, key)
        texts = self._texts(Right.READ, DOTTED_MESH)
        readable = not texts or any(
            _matches(text, binding) for text in texts for binding in _bindings(text, key)
        )
        return (0 if writable else Right.WRITE | Right.SEND) | (0 if readable else Right.READ)

    def _texts(self, right: Right, exchange: str) -> list[str]:
        return [
            _VARIABLE.sub(self._value, each.read if right is Right.READ else each.write)
            for each in self._rules
            if each.exchange == exchange
        ]

    def _value(self, variable: re.Match[str]) -> str:
        return re.escape(self._variables[variable[1]] or variable[0])


def _bindings(text: str, key: str) -> Iterator[str]:
    """Binding keys that would receive a key, with wildcards if the expression spells them out."""
    yield key
    yield f"{key}.#"
    if "#" in text or r"\*" in text:
        words = key.split(".")
        for index in range(min(len(words), _WILDCARD_DEPTH)):
            yield ".".join([*words[:index], "#"])
            yield ".".join([*words[:index], "*", *words[index + 1 :]])


def _matches(text: str, name: str) -> bool:
    try:
        return expression(text or "^$").search(name)
    except Invalid:  # it was valid as written, but a variable's value has made it too large
        return False
