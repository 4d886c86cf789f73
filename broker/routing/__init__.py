"""Exchanges and the mesh: which destinations a message reaches."""

from broker.routing.binding import Binding
from broker.routing.destination import (
    EXCHANGE,
    QUEUE,
    REFUSED,
    ROUTED,
    STORED,
    TOPIC,
    Destination,
    Tap,
    Target,
)
from broker.routing.exchange import TYPES, Exchange
from broker.routing.exchange_definition import ExchangeDefinition
from broker.routing.exchanges import BUILT_IN, RESERVED_PREFIX, Exchanges
from broker.routing.explanation import Cause, Omission, omissions
from broker.routing.mesh import EVERY_PROTOCOL
from broker.routing.router import WIDE, Route, Router
from broker.routing.tracer import GroupName, Tracer
from broker.routing.trie import Trie
