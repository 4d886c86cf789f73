"""The pool of connections to PostgreSQL, and the thread on which they are used."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import Future
from contextlib import asynccontextmanager
from typing import Any, Final, TypeVar

import asyncpg

from broker.store.cluster import lease_time
from broker.store.interface import StoreError
from broker.store.postgres.connection import Connection, Connector, explain

T = TypeVar("T")
Post = Callable[[Callable[[], None]], object]

# With the lease's, and one for each thread that is ending an abandoned backend, these make ten.
CONNECTIONS: Final = 7
READERS: Final = 5  # so that a commit never queues behind reads


class _Loop(asyncio.SelectorEventLoop):
    """Its timers, which renew the lease and give up on the database, ignore a faked clock."""

    def time(self) -> float:
        return lease_time()


class LoopThread:
    """An event loop on a thread of its own."""

    def __init__(self, name: str) -> None:
        self.loop = _Loop()
        self._thread = threading.Thread(target=self.loop.run_forever, name=name, daemon=True)
        self._thread.start()

    def start(self, work: Coroutine[Any, Any, T]) -> Future[T | StoreError]:
        return asyncio.run_coroutine_threadsafe(_outcome(work), self.loop)

    def wait(self, work: Coroutine[Any, Any, T], seconds: float | None = 60) -> T:
        """Block the caller. Raises `StoreError`."""
        outcome = self.start(asyncio.wait_for(work, seconds)).result()
        if isinstance(outcome, StoreError):
            raise outcome
        return outcome

    def close(self, last: Callable[[], None] = lambda: None) -> None:
        """Cancel all that is running, then call `last` on the thread, and stop it."""

        async def finish() -> None:
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            last()
            await asyncio.sleep(0)  # a transport closes its socket in the next turn

        self.start(finish()).result()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()


class Database(LoopThread):
    def __init__(self, url: str, post: Post) -> None:
        self.connector = Connector(url)
        super().__init__("postgres")
        self.post = post
        self._idle: list[Connection] = []
        self._busy: set[Connection] = set()
        self._slots = asyncio.Semaphore(CONNECTIONS)
        self._readers = asyncio.Semaphore(READERS)
        self._connecting = asyncio.Lock()

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        """Acquire a connection. After an error it is closed, which ends any transaction."""
        async with self._slots:
            connection = self._take_idle() or await self._connect()
            self._busy.add(connection)
            try:
                yield connection
            except BaseException:
                self.connector.abandon(connection)
                raise
            finally:
                self._busy.discard(connection)
            self._idle.append(connection)

    async def write(self, query: str, *arguments: object) -> list[asyncpg.Record]:
        """Run a statement as a transaction, and return once that is replicated."""
        async with self.connection() as connection:
            return await connection.run(query, *arguments)

    async def read(self, query: str, *arguments: object) -> list[asyncpg.Record]:
        async with self._readers, self.connection() as connection:
            return await connection.fetch(query, *arguments)

    def drop_connections(self) -> None:
        """From any thread: fail whatever waits on a server that may never answer."""

        def drop() -> None:
            for connection in self._idle:
                connection.terminate()
            for connection in self._busy:
                self.connector.abandon(connection)

        self.loop.call_soon_threadsafe(drop)

    def _take_idle(self) -> Connection | None:
        while self._idle:
            connection = self._idle.pop()
            if not connection.is_closed():
                return connection
        return None

    async def _connect(self) -> Connection:
        async with self._connecting:
            return self._take_idle() or await self.connector.connect()


async def _outcome(work: Coroutine[Any, Any, T]) -> T | StoreError:
    try:
        return await work
    except Exception as error:  # whatever it is, someone is waiting to hear
        return explain(error)
