"""The connections to PostgreSQL, and the thread on which they are used."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, Final, TypeVar

import asyncpg
from asyncpg.connect_utils import SessionAttribute

from broker.store.interface import StoreError
from broker.store.postgres.url import MALFORMED, by_host

if TYPE_CHECKING:
    Connection = asyncpg.Connection[asyncpg.Record]

T = TypeVar("T")
Post = Callable[[Callable[[], None]], object]

CONNECTIONS: Final = 8
CONNECT_SECONDS: Final = 3
# Set by a query, as a pooler refuses them at log-in. Keepalives stop a firewall from forgetting an
# idle connection. A weaker synchronous_commit would acknowledge what a failover can lose.
SESSION: Final = """
SET jit = off;
SET default_transaction_isolation = 'read committed';
SET tcp_keepalives_idle = 30;
SELECT set_config('synchronous_commit', 'on', false)
WHERE current_setting('synchronous_commit') IN ('off', 'local')
"""


class Database:
    def __init__(self, url: str, post: Post) -> None:
        self.post = post
        self._urls = by_host(url)  # the likeliest primary first
        self._idle: list[Connection] = []
        self._busy: set[Connection] = set()
        self._slots = asyncio.Semaphore(CONNECTIONS)
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, name="postgres", daemon=True)
        self._thread.start()

    async def connect(self) -> Connection:
        """A connection of the caller's own, to whichever host in the URL is the primary."""
        reasons = []
        for host, url in list(self._urls.items()):
            try:
                return await _connect(url)
            except BaseException as error:
                # Also when the caller gives up, or a silent host would take all its time again.
                self._urls[host] = self._urls.pop(host)
                if not isinstance(error, Exception):
                    raise
                reasons.append(f"{host or 'its default address'}: {_reason(error)}")
        raise StoreError(f"cannot connect to PostgreSQL at {'; at '.join(reasons)}")

    async def fetch(self, query: str, *arguments: object) -> list[asyncpg.Record]:
        async with self._slots:
            self._idle = [each for each in self._idle if not each.is_closed()]
            connection = self._idle.pop() if self._idle else await self.connect()
            self._busy.add(connection)
            try:
                rows = await connection.fetch(query, *arguments)
            except BaseException:
                connection.terminate()
                raise
            finally:
                self._busy.discard(connection)
            self._idle.append(connection)
            return rows

    def drop_connections(self) -> None:
        """On the database's thread: fail whatever waits on a server that may never answer."""
        for connection in (*self._idle, *self._busy):
            connection.terminate()

    def start(self, work: Coroutine[Any, Any, T]) -> Future[T | StoreError]:
        return asyncio.run_coroutine_threadsafe(_outcome(work), self.loop)

    def wait(self, work: Coroutine[Any, Any, T], seconds: float = 60) -> T:
        """Block the caller. Raises `StoreError`."""
        outcome = self.start(asyncio.wait_for(work, seconds)).result()
        if isinstance(outcome, StoreError):
            raise outcome
        return outcome

    def close(self) -> None:
        async def finish() -> None:
            self.drop_connections()
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        self.start(finish()).result()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()


async def _connect(url: str) -> Connection:
    try:
        connection: Connection = await asyncpg.connect(
            url,
            timeout=CONNECT_SECONDS,
            server_settings={"application_name": "triwire"},
            target_session_attrs=SessionAttribute.read_write,
        )
    except (asyncpg.ClientConfigurationError, OSError):
        raise
    except ValueError:  # it quotes the part that it could not read
        raise StoreError(MALFORMED) from None
    try:
        await connection.execute(SESSION, timeout=CONNECT_SECONDS)
    except BaseException:
        connection.terminate()
        raise
    return connection


def explain(error: Exception) -> StoreError:
    return error if isinstance(error, StoreError) else StoreError(f"PostgreSQL: {_reason(error)}")


def _reason(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    return " ".join(str(error).split()) or type(error).__name__


async def _outcome(work: Coroutine[Any, Any, T]) -> T | StoreError:
    try:
        return await work
    except Exception as error:  # whatever it is, someone is waiting to hear
        return explain(error)
