"""Tasks: coroutines that await the store's callbacks, with no event loop.

A task resumes inside the callback that it awaited, and is dropped if its journal closes first.
A caller that outlives the journal hears of that through `Journal.close_watchers`.
"""

from collections.abc import Callable, Coroutine, Generator
from functools import partial
from typing import Any, Generic, Self, TypeVar

from broker.shard.journal import Journal
from broker.shard.log import PAGE_BYTES, Log
from broker.store import Entry, Seek

T = TypeVar("T")
Task = Coroutine[Any, Any, T]
Step = Callable[[Any], None]
Sliced = Generator[None, None, T]  # computes a result, and yields where others should be served


class Future(Generic[T]):
    """Awaits the value that `ask` gives to its callback, which must be in a later turn."""

    def __init__(self, ask: Callable[[Callable[[T], None]], object]) -> None:
        self.ask = ask

    def __await__(self) -> Generator[Self, T, T]:
        return (yield self)


def run(
    task: Task[T], done: Callable[[T], None], guard: Callable[[Step], Step] = lambda step: step
) -> None:
    """Start a task now. If it never waits, `done` has its result before this returns.

    Each stretch between waits runs through `guard`, which may skip it or catch what it raises.
    """
    guard(partial(_resume, task, done, guard))(None)


def _resume(
    task: Task[T], done: Callable[[T], None], guard: Callable[[Step], Step], value: object
) -> None:
    try:
        future: Future[object] = task.send(value)
    except StopIteration as end:
        result = end.value
    else:
        future.ask(guard(partial(_resume, task, done, guard)))
        return
    done(result)


def page(log: Log, offset: int, max_bytes: int = PAGE_BYTES) -> Future[list[Entry]]:
    """Visible entries, from the one that holds or follows an offset; none if there is none."""
    return Future(lambda done: log.read(offset, max_bytes, lambda entries, _: done(entries)))


def find(log: Log, seek: Seek, value: int, start: int) -> Future[int]:
    return Future(lambda done: log.find(seek, value, start, done))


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
