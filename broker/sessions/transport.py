"""The interface through which a session sends to its client."""

from abc import ABC, abstractmethod

from broker.access import Caller
from broker.delivery import PrefetchWindow
from broker.errors import BrokerError
from broker.messages import Envelope, SubscriptionOptions


class Transport(ABC):
    """An adapter's side of a session. What it is given goes out in the order given."""

    def __init__(self, client: Caller, socket_window: PrefetchWindow, window: int) -> None:
        self.client = client
        self.socket_window = socket_window
        self.window = window  # how many messages may be unacknowledged at once

    @abstractmethod
    def send(
        self, envelope: Envelope, options: SubscriptionOptions, id: int, again: bool, queue: str
    ) -> bool:
        """Send a message, or return False if this client cannot be sent it.

        `id` is 0 where no acknowledgement is wanted. `queue` is the named queue it is from, if any.
        """

    @abstractmethod
    def release(self, id: int) -> None:
        """Tell the client that a QoS 2 message will not be sent again."""

    @abstractmethod
    def await_commit(self) -> None:
        """Hold back whatever comes next until everything changed so far is on disk."""

    @abstractmethod
    def dismiss(self, error: BrokerError) -> None:
        """End the connection, and leave the session before returning."""
