"""What exchanges and bindings are declared with. They are stored under these names."""

import msgspec


class ExchangeDefinition(msgspec.Struct, frozen=True, omit_defaults=True):
    type: str
    durable: bool = True
    auto_delete: bool = False  # deleted when its last binding goes
    internal: bool = False  # only other exchanges may publish to it
    alternate: str | None = None  # the exchange that gets what no binding matches
    delayed: bool = False  # `x-delayed-message`: it holds a message, then routes it as `type`
    hash_header: str | None = None
    hash_property: str | None = None
    arguments: bytes = b""  # the declaring adapter's own record, opaque here
    other_arguments: bytes = b""  # the record of those that have no effect


class StoredExchange(msgspec.Struct, frozen=True):
    id: int
    name: str
    definition: ExchangeDefinition


class StoredBinding(msgspec.Struct, frozen=True):
    exchange: str
    kind: str
    target: str
    key: str
    arguments: bytes
    owner: str = msgspec.field(name="author")
    protocol: str
