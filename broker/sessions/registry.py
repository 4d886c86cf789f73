"""The sessions of one namespace: opening, taking over, listing and loading them."""

from collections.abc import Iterator
from typing import Final

from msgspec.structs import replace

from broker.access import Caller, Right
from broker.delivery import Policy
from broker.errors import Conflict, missing
from broker.messages import MESH, Envelope, is_system
from broker.publishing import Ingress
from broker.queues import Queues
from broker.retained import RetainedCount
from broker.sessions.inflight import InflightWindow
from broker.sessions.records import RECEIPT, SESSION, SUBSCRIPTION, StoredSession, Subscription
from broker.sessions.session import Presence, Session, TakenOver
from broker.sessions.shared_subscriptions import Shares
from broker.sessions.transport import Transport
from broker.sessions.wills import Will
from broker.shard import keys

KIND: Final = "session"


class ConnectOptions:
    """What a connection asks of its session, which is named after its client."""

    def __init__(self, fresh: bool, expiry_ms: int | None, policy: Policy) -> None:
        self.fresh = fresh
        self.expiry_ms = expiry_ms
        self.policy = policy
        self.will: Envelope | None = None
        self.will_delay_ms = 0


class Sessions:
    def __init__(self, ingress: Ingress, queues: Queues) -> None:
        router, retained = ingress.router, ingress.retained
        self.shard = router.shard
        self.router = router
        self.ingress = ingress
        self.queues = queues
        self.by_name: dict[str, Session] = {}
        self.retained = retained
        self.retained_count = RetainedCount(retained, router.shard.clock)
        self.shares = Shares(router.shard, queues)
        self.due_wills: dict[int, Will] = {}  # those that wait for the throttle, by their keys
        self.expired = 0  # sessions that outlived a connection, and then their time

    def load(self) -> Iterator[None]:
        """After the named queues. Whoever was connected counts as lost at this moment."""
        shard, journal = self.shard, self.shard.journal
        self.shares.load()
        wills = Will.load(self)
        by_id: dict[int, Session] = {}
        for key, value in journal.load(keys.under(SESSION)):
            id, record = keys.number_at(key), keys.unpack(value, StoredSession)
            if record.left_at is None:
                record = replace(record, left_at=shard.clock.now())
                journal.put(key, keys.pack(record))
            by_id[id] = self._add(record, id)
            by_id[id].will = wills.pop(id, None)
            yield
        for key, value in journal.load(keys.under(SUBSCRIPTION)):
            # A repair may have lost the session.
            if session := by_id.get(keys.number_at(key[: len(keys.key(SUBSCRIPTION, 0))])):
                session.subscriptions.load(keys.unpack(value, Subscription))
            yield
        for key, _ in journal.load(keys.under(RECEIPT)):
            if session := by_id.get(keys.number_at(key, 2)):
                session.receipts[keys.number_at(key)] = None
        self.shares.prune()
        journal.soon(lambda: self._catch_up(list(wills.values())))

    def close(self) -> None:
        """Stop every timer. Nothing is written."""
        for session in self.by_name.values():
            session.close()

    def open(
        self, transport: Transport, connect: ConnectOptions
    ) -> tuple[Session, InflightWindow, bool]:
        """Make or resume a client's session, and say whether it was resumed."""
        shard, client = self.shard, transport.client
        user, key = client.user, client.key
        # A bridge leaves a will under $SYS unasked, and must get in without the right to write
        # there. Like any will, it is checked when it is published.
        if connect.will is not None and not is_system(connect.will.address.subject):
            self.router.check_writer(client, MESH, connect.will.address.subject)
        old = self.by_name.get(client.name)
        if old is None:
            shard.check_room("sessions", len(self.by_name) + 1)
        else:
            # One from the open broker goes to a user who could have made it, as its device could.
            adopted = not old.owner and old.subscriptions.suit(client)
            if not adopted:
                _check_use(client, Right.DELETE, old)
            old.evict(TakenOver("another connection has taken over this client id"))
            # Its backlog was gathered under its owner's rights, so nobody else inherits it.
            if connect.fresh or not (adopted or old.owner == user.name):
                old.end()
        resumed = old is not None and old.presence is Presence.AWAY
        record = StoredSession(client.name, user.name, connect.policy, connect.expiry_ms, key=key)
        session = self.by_name[client.name] if resumed else self._add(record, None)
        if old is not None:
            session.mark = old.mark
        if session.queue.id in self.due_wills:
            self.due_wills[session.queue.id].make_way()
        will = None
        if connect.will is not None:
            will = Will(self, session.queue.id, key, connect.will, connect.will_delay_ms)
        return session, session.enter(transport, record, will), resumed

    def visible(self, client: Caller) -> list[Session]:
        named = sorted(self.by_name.items())
        return [session for _, session in named if _may_use(client, Right.DESCRIBE, session)]

    def renew(self, client: Caller) -> None:
        """Give a connected client's session the rights that its renewed login has."""
        session = self.by_name.get(client.name)
        if session and session.inflight and session.inflight.transport.client is client:
            session.act_for(replace(session.record, key=client.key))

    def delete(self, client: Caller, name: str, keep_will: bool = True) -> None:
        """End a session, and its connection if it has one. A will that is kept is published."""
        session = self.by_name.get(name)
        if session is None:
            raise missing(KIND, name)
        _check_use(client, Right.DELETE, session)
        session.sign_off(session.record.expiry_ms, keep_will)
        session.evict(Conflict("an operator has deleted this session", KIND, name))
        session.end()

    def _add(self, record: StoredSession, id: int | None) -> Session:
        stored = id is not None or record.expiry_ms != 0
        queue = self.queues.private(record.name, record.policy, stored, id)
        session = self.by_name[record.name] = Session(self, record, queue)
        return session

    def _catch_up(self, orphans: list[Will]) -> None:
        """Do what fell due while the namespace was not being served."""
        for will in orphans:
            will.publish()
        for session in list(self.by_name.values()):
            session.wait()


def _may_use(client: Caller, right: Right, session: Session) -> bool:
    return session.owner == client.user.name or client.may(right, KIND, session.name)


def _check_use(client: Caller, right: Right, session: Session) -> None:
    if not _may_use(client, right, session):
        text = f"session {session.name!r} belongs to another user, and {client.user.name!r}"
        raise client.denied(f"{text} may not manage it", KIND, session.name, Right.MANAGE)
