"""What all permission checks of a node share: the ACLs, the log of denials, and a revision."""

from collections.abc import Callable

from broker.access.acls import NamespaceAcls
from broker.access.audit_log import DenialLog
from broker.access.permissions import Revision
from broker.time import Clock


class Authorizer:
    def __init__(
        self, clock: Clock | None = None, keyed: Callable[[str, str], bool] = lambda *_: False
    ) -> None:
        self.acls: dict[str, NamespaceAcls] = {}  # by namespace, for those that have any
        self.denials = DenialLog(clock)
        # Whether a namespace has a topic of this name that publishes on subjects below its own.
        self.keyed = keyed
        self.revision = Revision()

    def changed(self) -> None:
        """Make every cached verdict stale."""
        self.revision.current = False
        self.revision = Revision()
