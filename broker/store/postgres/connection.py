"""Connections to the primary, which accept only replicated commits and leave no backend behind."""

from __future__ import annotations

import asyncio
import logging
import secrets
import socket
from contextlib import suppress
from math import inf
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any, Final

import asyncpg
from asyncpg.connect_utils import SessionAttribute

from broker.store.interface import StoreError
from broker.store.postgres.url import MALFORMED, parse

if TYPE_CHECKING:
    _Connection = asyncpg.Connection[asyncpg.Record]
else:
    _Connection = asyncpg.Connection

log = logging.getLogger("triwire.cluster")

# Every statement is bounded, so one that takes this long is stuck.
STATEMENT_SECONDS: Final = 60
# A node that is paused in a commit of several statements keeps its locks no longer than this.
IDLE_TRANSACTION_SECONDS: Final = 5
# Set by a query, as a pooler refuses them at log-in.
SESSION: Final = f"""
SET jit = off;
SET default_transaction_isolation = 'read committed';
-- A firewall may forget an idle connection.
SET tcp_keepalives_idle = 30;
-- Only a walk along an index stops at a limit, whatever the statistics say.
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SET enable_sort = off;
-- A commit that times out drops every client of its namespace.
SET statement_timeout = '{STATEMENT_SECONDS}s';
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = '{IDLE_TRANSACTION_SECONDS}s';
-- A warning is the only sign that a commit was not replicated.
SET client_min_messages = warning;
-- A weaker setting would acknowledge what a failover can lose.
SELECT set_config('synchronous_commit', 'on', false)
WHERE current_setting('synchronous_commit') IN ('off', 'local');
"""
END_BACKENDS: Final = """
SELECT wait_event, pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
WHERE locktype = 'advisory' AND objsubid = 1
AND ((classid::bigint << 32) | objid::bigint) = ANY ($1::bigint[])
"""
TELL_AGAIN_SECONDS: Final = 60
NOT_REPLICATED: Final = (
    "PostgreSQL's wait for its synchronous standby was cancelled, so a commit may not be replicated"
)


class Connection(_Connection):
    def __init__(self, protocol: Any, transport: Any, *arguments: Any, **options: Any) -> None:
        super().__init__(protocol, transport, *arguments, **options)
        self.socket: socket.socket = transport.get_extra_info("socket")
        # An advisory lock that its backend holds. Behind a pooler, a process id could be another's.
        self.token = secrets.randbits(62)
        self._unreplicated = False
        self.add_log_listener(self._on_notice)

    async def run(self, query: str, *arguments: object) -> list[asyncpg.Record]:
        """As `fetch`, but raises `StoreError` where PostgreSQL would pass off a local commit."""
        rows = await self.fetch(query, *arguments)
        if self._unreplicated:
            raise StoreError(NOT_REPLICATED)
        return rows

    def _on_notice(self, _connection: object, notice: asyncpg.PostgresLogMessage) -> None:
        # The warning has no code of its own, and its text may be translated.
        source = getattr(notice, "server_source_function", None)
        if source == "SyncRepWaitForLSN" or "wait for synchronous replication" in str(notice):
            self._unreplicated = True


class Connector:
    """Makes a node's connections, on any of its threads."""

    def __init__(self, url: str) -> None:
        self._target = parse(url)
        self._hosts = list(self._target.urls)  # the likeliest primary first
        self.abandoned: set[int] = set()  # tokens of backends that may still be running
        self._told_at = -inf  # when the log last said that a standby is missing

    async def connect(self) -> Connection:
        """Connect to whichever host in the URL is the primary."""
        reasons = []
        for host in self._hosts:
            try:
                return await self._connect(self._target.urls[host])
            except BaseException as error:
                # Also when the caller gives up, or a silent host would take all its time again.
                self._hosts = [*(each for each in self._hosts if each != host), host]
                if not isinstance(error, Exception):
                    raise
                reasons.append(f"{host or 'its default address'}: {_reason(error)}")
        raise StoreError(f"cannot connect to PostgreSQL at {'; at '.join(reasons)}")

    def abandon(self, connection: Connection) -> None:
        """Close a connection at once. The next new one ends its backend.

        A backend that waits for a standby, or for a lock, does not notice that its client has gone.
        """
        self.abandoned.add(connection.token)
        connection.terminate()

    async def _connect(self, url: str) -> Connection:
        target = self._target
        try:
            connection = await asyncpg.connect(
                url,
                timeout=target.connect_seconds,
                connection_class=Connection,
                server_settings={"application_name": target.application_name},
                target_session_attrs=SessionAttribute.read_write,
            )
        except FileNotFoundError:
            for name, path in target.files.items():
                if not Path(path).exists():
                    raise StoreError(f"the file that {name} names does not exist") from None
            raise
        except (asyncpg.ClientConfigurationError, OSError):
            raise
        except ValueError:  # it quotes the part that it could not read
            raise StoreError(MALFORMED) from None
        try:
            async with asyncio.timeout(target.connect_seconds):
                await self._set_up(connection)
        except BaseException:
            connection.terminate()
            raise
        return connection

    async def _set_up(self, connection: Connection) -> None:
        if connection.socket.family != socket.AF_UNIX:
            for option in self._target.socket_options:
                connection.socket.setsockopt(*option)
        await connection.execute(f"{SESSION} SELECT pg_advisory_lock({connection.token})")
        if tokens := list(self.abandoned):
            with suppress(asyncpg.InsufficientPrivilegeError):  # better a stray backend than none
                ended = await connection.fetch(END_BACKENDS, tokens)
                if any(row["wait_event"] == "SyncRep" for row in ended):
                    self._tell_of_standby()
            self.abandoned.difference_update(tokens)

    def _tell_of_standby(self) -> None:
        if monotonic() - self._told_at > TELL_AGAIN_SECONDS:
            self._told_at = monotonic()
            log.error(
                "PostgreSQL is holding commits for a synchronous standby that does not answer; "
                "start it, or change synchronous_standby_names"
            )


def explain(error: Exception) -> StoreError:
    return error if isinstance(error, StoreError) else StoreError(f"PostgreSQL: {_reason(error)}")


def _reason(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    return " ".join(str(error).split()) or type(error).__name__
