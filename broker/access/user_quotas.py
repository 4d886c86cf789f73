"""Enforces users' quotas: finds those of each client, and counts what they use."""

from collections.abc import Iterator
from typing import Final

from broker.access.allowance import CLIENT_RATES, MS_PER_PERCENT, REQUEST_TIME, Allowance
from broker.access.caller import Caller
from broker.access.client_quotas import (
    CONNECTION_RATE,
    DEFAULT,
    IN_DEFINITION,
    ClientQuotas,
    Entity,
)
from broker.access.quota_rate import QuotaRate, Sharers
from broker.errors import Busy, LimitReached
from broker.messages import KAFKA, MQTT
from broker.time import Clock

ANONYMOUS: Final = "ANONYMOUS"  # Kafka's name for a client that has not logged in
LEAST_SWEPT: Final = 1024


class UserQuotas:
    def __init__(self, quotas: ClientQuotas, clock: Clock) -> None:
        self._quotas = quotas
        self._clock = clock
        self._connections: dict[str, dict[Caller, None]] = {}  # of the users who have a quota
        # A rate outlives its clients, so that connecting again does not clear what they owe.
        self._rates: dict[Sharers, QuotaRate] = {}
        self._sweep_at = LEAST_SWEPT

    def admit(self, client: Caller) -> None:
        """Count a new connection, or raise. One that takes over an MQTT session adds none."""
        user = client.user
        others, limit = self._connections.get(user.name, {}), user.max_connections
        if limit is not None and len(others) >= limit and not client.forwarded:
            place = MQTT, client.name, client.shard
            same = (each for each in others if (each.protocol, each.name, each.shard) == place)
            if client.protocol != MQTT or not any(same):
                text = f"user {user.name!r} has reached its quota max_connections of {limit}"
                raise LimitReached(text, "quota", "max_connections")
        self.apply(client)

    def admit_channel(self, client: Caller) -> None:
        """Count a new AMQP channel, or raise. Its closing lowers `Caller.channels`."""
        name, limit = client.user.name, client.user.max_channels
        connections = self._connections.get(name, ())
        if limit is not None and sum(each.channels for each in connections) >= limit:
            text = f"user {name!r} has reached its quota max_channels of {limit}"
            raise LimitReached(text, "quota", "max_channels")
        client.channels += 1

    def apply(self, client: Caller) -> None:
        """Give a client the allowance that its quotas now come to."""
        user, quotas = client.user, self._quotas
        counted = user.max_connections is not None or user.max_channels is not None
        own = counted, user.publish_bytes_per_second, user.consume_bytes_per_second
        basis = user.name, own, quotas.version
        if client.allowance is not None and client.allowance.basis == basis:
            return
        self.release(client)
        if own == (False, None, None) and not self._may_have_stored(client):
            return
        rates = {name: rate for name in CLIENT_RATES if (rate := self._rate_for(client, name))}
        if rates or counted:
            client.allowance = Allowance(user.name, rates, basis)
            if client.id and not client.forwarded:
                self._connections.setdefault(user.name, {})[client] = None

    def release(self, client: Caller) -> None:
        allowance, client.allowance = client.allowance, None
        if allowance is not None and client.id and not client.forwarded:
            connections = self._connections[allowance.user]
            del connections[client]
            if not connections:
                del self._connections[allowance.user]

    def charge_reported(self, sharers: Sharers, amount: float) -> int:
        """Count what clients have used at another node, and return the ms that they must wait."""
        return self._rate(sharers).charge_reported(amount)

    def check_address(self, host: str) -> Busy | None:
        """Count a new Kafka connection against its address's quota, unless that is used up."""
        for entity in Entity(ip=host), Entity(ip=DEFAULT):
            if limit := self._quotas.stored.get(entity, {}).get(CONNECTION_RATE):
                rate = self._rate((CONNECTION_RATE, limit, Entity(ip=host)))
                if rate.charge(0):
                    return Busy(CONNECTION_RATE, f"{host} connects over {limit} times a second")
                rate.charge(1)
                break
        return None

    def _may_have_stored(self, client: Caller) -> bool:
        """A quick check, as every change of rights asks it of every connection."""
        stored, name = self._quotas.stored, client.user.name or ANONYMOUS
        if not stored or client.protocol == KAFKA:
            return bool(stored)
        return (name, None, None) in stored or (DEFAULT, None, None) in stored

    def _rate_for(self, client: Caller, quota: str) -> QuotaRate | None:
        if client.protocol != KAFKA and quota not in IN_DEFINITION:
            return None
        name = client.user.name or ANONYMOUS
        for entity in _by_precedence(name, client.name if client.protocol == KAFKA else None):
            limit = self._quotas.of(entity).get(quota)
            if limit is None and entity == Entity(name) and quota in IN_DEFINITION:
                limit = getattr(client.user, quota)  # from its roles
            if limit is not None:
                user = None if entity.user is None else name
                sharers = Entity(user, None if entity.client_id is None else client.name)
                scale = MS_PER_PERCENT if quota == REQUEST_TIME else 1
                return self._rate((quota, limit * scale, sharers))
        return None

    def _rate(self, key: Sharers) -> QuotaRate:
        if key not in self._rates:
            if len(self._rates) >= self._sweep_at:
                self._sweep()
            self._rates[key] = QuotaRate(key, self._clock)
        return self._rates[key]

    def _sweep(self) -> None:
        clients = (client for each in self._connections.values() for client in each)
        held = {r for each in clients if each.allowance for r in each.allowance.rates.values()}
        self._rates = {k: r for k, r in self._rates.items() if r in held or not r.rested}
        self._sweep_at = max(LEAST_SWEPT, 2 * len(self._rates))


def _by_precedence(user: str, client_id: str | None) -> Iterator[Entity]:
    """The entities that a client is, from the most particular, in Apache Kafka's order."""
    client_ids = (None,) if client_id is None else (client_id, DEFAULT, None)
    return (Entity(each, its) for each in (user, DEFAULT, None) for its in client_ids)
