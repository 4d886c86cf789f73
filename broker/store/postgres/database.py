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

if TYPE_CHECKING:
    Connection = asyncpg.Connection[asyncpg.Record]

T = TypeVar("T")
Post = Callable[[Callable[[], None]], object]

CONNECTIONS: Final = 8
CONNECT_SECONDS: Final = 3
FAILURES: Final = (asyncpg.PostgresError, asyncpg.InterfaceError, OSError, TimeoutError)
OPTIONS: Final = {"application_name": "triwire", "jit": "off"}
# Anything weaker would acknowledge what a crash or a failover can lose.
INSIST_ON_SYNC: Final = """
SELECT set_config('synchronous_commit', 'on', false)
WHERE current_setting('synchronous_commit') IN ('off', 'local')
"""


class Database:
    def __init__(self, url: str, post: Post) -> None:
        self.post = post
        self._url = url
        self._idle: list[Connection] = []
        self._busy: set[Connection] = set()
        self._slots = asyncio.Semaphore(CONNECTIONS)
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, name="postgres", daemon=True)
        self._thread.start()

    async def connect(self) -> Connection:
        """A connection of the caller's own, to whichever host in the URL is the primary."""
        try:
            connection: Connection = await asyncpg.connect(
                self._url,
                timeout=CONNECT_SECONDS,
                server_settings=OPTIONS,
                target_session_attrs=SessionAttribute.read_write,
            )
        except (ValueError, asyncpg.InternalClientError) as error:
            raise StoreError(f"cannot connect to PostgreSQL: {error}") from None
        await connection.execute(INSIST_ON_SYNC, timeout=CONNECT_SECONDS)
        return connection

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


def explain(error: BaseException) -> StoreError:
    reason = " ".join(str(error).split()) or "it did not answer in time"
    return StoreError(f"PostgreSQL: {reason}")


async def _outcome(work: Coroutine[Any, Any, T]) -> T | StoreError:
    try:
        return await work
    except StoreError as error:
        return error
    except (*FAILURES, asyncpg.InternalClientError) as error:
        return explain(error)
