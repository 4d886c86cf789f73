"""What a connection asks of the adapter that speaks its protocol."""

from typing import Protocol

from broker.errors import BrokerError


class Handler(Protocol):
    """An adapter's side of one connection."""

    def receive(self, data: bytes) -> int:
        """Handle the whole frames at the front of `data`, and say how many bytes they took.

        The rest comes again with the next read. Setting `connection.needed` to the size of the
        unfinished frame saves being called before it is whole. Stop early if `connection.spent`.
        """

    def dismiss(self, error: BrokerError) -> None:
        """The broker is ending the connection: tell the client why, if the protocol can."""

    def closed(self) -> None:
        """The connection has ended. Called once, while `connection.client` is still connected."""
