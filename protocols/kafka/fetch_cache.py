"""A node's fetch sessions by id, so that a consumer may continue one over another connection.

A connection keeps the session that it last used active. Any other is idle: it watches no
partition, and the one that has been idle longest is dropped to make room. A consumer whose session
is gone is told so, and opens another.
"""

import secrets
from functools import partial
from typing import Any, Final

from protocols.kafka.call import Call
from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused
from protocols.kafka.fetch_session import MAX_ID, NO_SESSION, OPENING, Session
from protocols.kafka.handler import KafkaHandler
from protocols.kafka.schemas.fetch import FetchRequest

MAX_IDLE_SESSIONS: Final = 1000  # as many as Apache Kafka keeps in all
MAX_IDLE_PARTITIONS: Final = 20_000


class FetchSessions:
    def __init__(self) -> None:
        self._by_id: dict[int, Session] = {}
        self._active: dict[KafkaHandler, Session] = {}
        self._used_on: dict[Session, KafkaHandler] = {}
        self._idle: dict[Session, int] = {}  # each with its number of partitions, the oldest first
        self._idle_partitions = 0

    def resume(self, call: Call[Any], request: FetchRequest) -> Session:
        """Return the session that a request continues, or else an empty one with no id."""
        handler = call.handler
        session = self._active.get(handler)
        if session is None:
            session = self._activate(handler, Session())
            handler.on_close(partial(self._deactivate, handler))
        named = self._find(call, request.session_id)
        if request.session_epoch > OPENING:
            if named is None:
                raise Refused(Code.FETCH_SESSION_ID_NOT_FOUND, "there is no such fetch session")
            named.check_epoch(request, call.version)
            return named if named is session else self._take_over(handler, named)
        if named is not None:
            self.close(named)
        if session.id == NO_SESSION:
            return session
        self._deactivate(handler)
        return self._activate(handler, Session())

    def keep(self, call: Call[Any], session: Session) -> None:
        """Give a new session its id, which is random so that none is reused after a restart."""
        while session.id == NO_SESSION or session.id in self._by_id:
            session.id = secrets.randbelow(MAX_ID) + 1
        session.owner = _owner(call)
        self._by_id[session.id] = session

    def close(self, session: Session) -> None:
        self._by_id.pop(session.id, None)
        self._idle_partitions -= self._idle.pop(session, 0)
        session.close()

    def _find(self, call: Call[Any], session_id: int) -> Session | None:
        """Return the user's session, unless it is serving a fetch on another connection."""
        session = self._by_id.get(session_id)
        if session is None or session.owner != _owner(call):
            return None
        return None if session.busy and self._used_on[session] is not call.handler else session

    def _take_over(self, handler: KafkaHandler, session: Session) -> Session:
        self._idle_partitions -= self._idle.pop(session, 0)
        if session in self._used_on:
            self._activate(self._used_on.pop(session), Session())
        self._deactivate(handler)
        return self._activate(handler, session)

    def _activate(self, handler: KafkaHandler, session: Session) -> Session:
        self._active[handler], self._used_on[session] = session, handler
        return session

    def _deactivate(self, handler: KafkaHandler) -> None:
        session = self._active.pop(handler)
        del self._used_on[session]
        # If busy, its consumer has missed an answer. Overlong names would let 20,000 partitions
        # take hundreds of megabytes.
        if session.id == NO_SESSION or session.busy or session.overlong:
            self.close(session)
            return
        session.suspend()
        self._idle[session] = len(session.partitions)
        self._idle_partitions += len(session.partitions)
        while len(self._idle) > MAX_IDLE_SESSIONS or self._idle_partitions > MAX_IDLE_PARTITIONS:
            self.close(next(iter(self._idle)))


def _owner(call: Call[Any]) -> tuple[str, str]:
    return call.client.namespace.name, call.client.user.name
