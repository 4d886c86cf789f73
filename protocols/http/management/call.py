"""One request to the management API, and what its caller's tags allow."""

from http import HTTPStatus
from typing import Final

from broker.access import MONITORING, Identity
from broker.errors import missing
from broker.messages import AMQP
from broker.node import DEFAULT_NAMESPACE, Client
from protocols.http import call as rest
from protocols.http.management.amqp import AmqpGateway
from protocols.http.problems import Refusal
from protocols.http.request import Request

MANAGEMENT: Final = "management"
POLICYMAKER: Final = "policymaker"
ADMINISTRATOR: Final = "administrator"

_REFUSALS: Final = {
    MANAGEMENT: "Not management user",
    POLICYMAKER: "User not authorised to access object",
    MONITORING: "Not monitor user",
    ADMINISTRATOR: "Not administrator user",
}


class Call(rest.Call):
    def __init__(
        self, service: rest.Service, identity: Identity, request: Request, amqp: AmqpGateway
    ) -> None:
        super().__init__(service, identity, None, request.connection.host)
        self.request = request
        self.amqp = amqp
        self.socket = request.socket

    def vhost(self, name: str) -> Client:
        """As on RabbitMQ, one that does not exist is 404 even to a user with no rights there."""
        if self.user.tags and name not in self.node.known:
            raise missing("vhost", name)
        self.namespace = name
        return self.client

    def over_amqp(self, vhost: str) -> Client:
        """The caller as an AMQP client. With the mesh off, each protocol keeps to itself."""
        client = self.vhost(vhost).namespace.caller(AMQP, self.user, self.host)
        self.node.user_quotas.apply(client)
        client.connection = self.socket
        return client

    def at_one_node(self) -> None:
        """In a cluster, move the request to the node that serves the default namespace.

        Tools change the parts of one user or vhost in parallel, and the parts share a record.
        """
        if self.node.cluster is not None:
            self.enter(DEFAULT_NAMESPACE)

    def has_tag(self, tag: str) -> bool:
        """An admin has every tag, and each of RabbitMQ's four includes `management`."""
        user = self.user
        if user.admin or tag in user.tags:
            return True
        return tag == MANAGEMENT and (
            any(each in _REFUSALS for each in user.tags) or self._native()
        )

    def require_tag(self, tag: str) -> None:
        for each in MANAGEMENT, tag:
            if not self.has_tag(each):
                denial = self.denied(_REFUSALS[each], "use", "tag", each)
                raise Refusal(HTTPStatus.UNAUTHORIZED, str(denial))

    def _native(self) -> bool:
        """Whether the caller has rights in Triwire's own terms, which need no tag."""
        account = self.node.users.accounts.get(self.user.name)
        if account is None:
            return True
        rights = account.definition.by_namespace().values()
        return any(each.permissions is None and not each.only_narrows for each in rights)
