"""An entity's quotas, as REST, the command line and the config file give them."""

from typing import Annotated

from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import asdict

from broker.access import Entity
from protocols.http.declarations import Fields, Positive

Fraction = Annotated[float, Meta(gt=0)]


class ClientQuotaFields(Fields, kw_only=True):
    """The entity is a `user`, a `client_id`, both, or an `ip`. An empty name is the default.

    A quota that is left out stays as it is, and null removes one.
    """

    user: str | None = None
    client_id: str | None = None
    ip: str | None = None
    publish_bytes_per_second: Positive | UnsetType | None = UNSET
    consume_bytes_per_second: Positive | UnsetType | None = UNSET
    request_percentage: Fraction | UnsetType | None = UNSET
    controller_mutation_rate: Fraction | UnsetType | None = UNSET
    connection_creation_rate: Positive | UnsetType | None = UNSET

    def entity(self) -> Entity:
        return Entity(self.user, self.client_id, self.ip)

    def changes(self) -> dict[str, float | None]:
        given = asdict(self).items()
        return {k: value for k, value in given if k not in Entity._fields and value is not UNSET}
