"""Coroutines that await callbacks, with no event loop.

A task resumes inside the callback that it awaited, and is dropped if that is never called.
"""

from collections.abc import Callable, Coroutine, Generator
from functools import partial
from typing import Any, Generic, Self, TypeVar

T = TypeVar("T")
Task = Coroutine[Any, Any, T]
Step = Callable[[Any], None]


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
