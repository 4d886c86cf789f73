"""Tasks: coroutines that await the store's callbacks, with no event loop.

A task resumes inside the callback that it awaited, and is dropped if its journal closes first.
A caller that outlives the journal hears of that through `Journal.close_watchers`.
"""

from collections.abc import Callable, Generator
from typing import TypeVar

from broker.errors import Unavailable
from broker.shard.journal import Journal
from broker.shard.log import PAGE_BYTES, Log
from broker.store import Entry, Seek
from broker.time import Future as Future
from broker.time import Step as Step
from broker.time import Task as Task
from broker.time import run as run

T = TypeVar("T")
Sliced = Generator[None, None, T]  # computes a result, and yields where others should be served


async def page(log: Log, offset: int, max_bytes: int = PAGE_BYTES) -> list[Entry]:
    """Visible entries, from the one that holds or follows an offset; none if there is none.

    Raises `Unavailable` if they are in an object that cannot be had for now. So does `find`.
    """
    return await obtained(
        Future(lambda done: log.read(offset, max_bytes, lambda entries, _: done(entries), done))
    )


async def find(log: Log, seek: Seek, value: int, start: int) -> int:
    return await obtained(Future(lambda done: log.find(seek, value, start, done, done)))


async def obtained(future: Future[T | Unavailable]) -> T:
    result = await future
    if isinstance(result, Unavailable):
        raise result
    return result


async def caught(task: Task[T]) -> T | Exception:
    """A task's result or its error, for a caller that awaits it by callback."""
    try:
        return await task
    except Exception as error:
        return error


def pause(journal: Journal) -> Future[None]:
    """Let the loop serve its sockets."""
    return Future(lambda done: journal.soon(lambda: done(None)))


async def in_slices(
    journal: Journal, work: Sliced[T], check: Callable[[], None] | None = None
) -> T:
    """Do a slice of the work in each turn, from this one. `check` may end it after any pause."""
    while True:
        try:
            next(work)
        except StopIteration as end:
            result: T = end.value
            return result
        await pause(journal)
        if check is not None:
            check()


def run_in_executor(journal: Journal, work: Callable[[], T]) -> Future[T]:
    """Run slow work, which must not raise, off the core's thread."""
    return Future(
        lambda done: journal.clock.run_in_executor(
            work, lambda result: journal.soon(lambda: done(result))
        )
    )


async def committed(journal: Journal) -> None:
    """Wait until everything changed so far is on disk."""
    mark = journal.mark()
    if mark > journal.durable:
        await Future[None](lambda done: journal.when_marked(mark, lambda: done(None)))
