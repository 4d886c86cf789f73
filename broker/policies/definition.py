"""A policy as it was written. It is stored under these names."""

from typing import Any, Final

import msgspec

from broker.arguments import CLASSIC, QUORUM, STREAM
from broker.delivery import Policy
from broker.errors import Invalid
from broker.messages import check_name, did_you_mean
from broker.policies.keys import POLICY_KEYS
from broker.routing import EXCHANGE, QUEUE

MAX_DEFINITION_BYTES: Final = 8192
# The queue types, or exchanges, that each value of `apply_to` names.
APPLY_TO: Final = {
    "all": (CLASSIC, QUORUM, STREAM, EXCHANGE),
    "queues": (CLASSIC, QUORUM, STREAM),
    "classic_queues": (CLASSIC,),
    "quorum_queues": (QUORUM,),
    "streams": (STREAM,),
    "exchanges": (EXCHANGE,),
}


class PolicyDefinition(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    pattern: str  # a regular expression, which may match any part of a name
    definition: dict[str, Any]
    apply_to: str = "all"
    priority: int = 0
    operator: bool = False
    owner: str = ""  # the `Caller.key` of whoever last set it, unless that was an admin

    @property
    def kind(self) -> str:
        return kind_of(self.operator)

    def reach(self) -> frozenset[str]:
        """The queue types, or exchanges, that it can apply to."""
        excluded = {each for key in self.definition for each in POLICY_KEYS[key].excludes}
        return frozenset(APPLY_TO[self.apply_to]) - excluded

    def inert_keys(self) -> list[str]:
        return [key for key in self.definition if POLICY_KEYS[key].inert]

    def check(self) -> None:
        """Check all but the pattern. Raises `Invalid`, whose `name` is the field at fault."""
        check_name(self.kind, self.name)
        if self.apply_to not in APPLY_TO:
            text = f"apply_to is {self.apply_to!r:.100}; it must be one of {', '.join(APPLY_TO)}"
            raise Invalid(text, "setting", "apply_to")
        if not -(2**63) <= self.priority < 2**63:
            raise Invalid("priority must fit in 64 bits", "setting", "priority")
        if not self.definition:
            raise _wrong("a policy's definition needs at least one key")
        for name, value in self.definition.items():
            key = POLICY_KEYS.get(name)
            if key is None or (self.operator and not key.operator):
                advice = did_you_mean(name, POLICY_KEYS) if key is None else ""
                raise _wrong(f"{name!r:.100} is not a recognised {self.kind} key{advice}")
            if key.name != name and key.name in self.definition:
                raise _wrong(f"{name} and {key.name} are the same key")
            key.check(value)
        self._check_size()
        self._check_own_keys()

    def _check_size(self) -> None:
        try:
            size = len(msgspec.msgpack.encode(self.definition))
        except (OverflowError, TypeError):
            raise _wrong("the definition has a value that cannot be stored") from None
        if size > MAX_DEFINITION_BYTES:
            raise _wrong(f"the definition has {size} bytes; the most is {MAX_DEFINITION_BYTES}")

    def _check_own_keys(self) -> None:
        keys = [(POLICY_KEYS[name], value) for name, value in self.definition.items()]
        exchange = self.definition.get("dead-letter-exchange")
        own = {key.field: value for key, value in keys if key.own}
        settings = Policy(dead_letter_exchange=exchange, **own)
        try:
            settings.check()
            if settings.dead_message_queue is not None:
                check_name(QUEUE, settings.dead_message_queue)
        except Invalid as error:
            raise _wrong(str(error)) from None


def kind_of(operator: bool) -> str:
    return "operator policy" if operator else "policy"


def _wrong(text: str) -> Invalid:
    return Invalid(text, "setting", "definition")
