"""Waits for several shards or nodes at once, for a limited time."""

from collections.abc import Callable, Sequence
from functools import partial

from broker.shard import Action
from broker.time import Clock

Wait = Callable[[Action], None]


def when_all(
    clock: Clock,
    waits: Sequence[Wait],
    limit_ms: int,
    undo: Sequence[Action],
    done: Callable[[bool], None],
) -> None:
    """Tell `done` whether every wait has ended in time. If not, `undo` calls them off."""
    left = set(range(len(waits)))

    def ended(index: int) -> None:
        if index in left:
            left.remove(index)
            if not left:
                timer.cancel()
                done(True)

    def overdue() -> None:
        left.clear()
        for action in undo:
            action()
        done(False)

    if not waits:
        done(True)
        return
    timer = clock.after(limit_ms, overdue)
    for index, wait in enumerate(waits):
        wait(partial(ended, index))
