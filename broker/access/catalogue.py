"""What users, roles and ACLs need of the node, which stores what belongs to no namespace."""

from collections.abc import Callable
from typing import Any, Protocol

from broker.access.user import User
from broker.errors import BrokerError
from broker.settings import CoreSettings
from broker.shard import Journal
from broker.time import Clock


class Catalogue(Protocol):
    settings: CoreSettings
    clock: Clock
    catalogue: Journal
    known: dict[str, Any]  # the namespaces, by name

    def require_admin(self, user: User) -> None: ...

    def require_catalogue(self) -> None: ...

    def after_catalogue(self, done: Callable[[BrokerError | None], None]) -> None: ...

    def rights_changed(self) -> None: ...

    def has_keyed_topic(self, namespace: str, name: str) -> bool: ...
