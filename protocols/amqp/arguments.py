"""Refuses wrong arguments, and declarations that differ from what exists, in RabbitMQ's words."""

from collections.abc import Mapping

from broker.arguments import POLICY_FIELDS, ArgumentReader, recorded
from broker.delivery import Policy
from protocols.amqp.codec.tables import Table
from protocols.amqp.errors import Refusal, precondition


class Arguments(ArgumentReader):
    def __init__(self, table: Table, about: str) -> None:
        super().__init__(table)
        self.about = about  # "queue 'q' in vhost '/'"

    def invalid(self, name: str, why: str) -> Refusal:
        return precondition(f"invalid arg '{name}' for {self.about}: {why}")

    def require_recorded(self, record: bytes) -> None:
        self.require_same(self.accepted, recorded(record))

    def require_policy(self, asked: Policy, current: Policy) -> None:
        """For a queue that AMQP did not declare: only the arguments that are given must agree."""
        given = {name: field for name, field in POLICY_FIELDS.items() if name in self.table}
        self.require_same(
            {name: getattr(asked, field) for name, field in given.items()},
            {name: getattr(current, field) for name, field in given.items()},
        )

    def require_same(self, received: Mapping[str, object], current: Mapping[str, object]) -> None:
        for name in {**received, **current}:
            new, old = received.get(name), current.get(name)
            if new != old:
                raise precondition(
                    f"inequivalent arg '{name}' for {self.about}: "
                    f"received {_shown(new)} but current is {_shown(old)}"
                )


def _shown(value: object) -> str:
    if value is None:
        return "none"
    return f"'{str(value).lower() if isinstance(value, bool) else value}'"
