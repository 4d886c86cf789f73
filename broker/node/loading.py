"""Loads a shard over many turns of the loop, so that the node goes on serving its others."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Final, Generic, Protocol, TypeVar

from broker.errors import BrokerError, Unavailable
from broker.node.namespace import Namespace
from broker.retained import RETAINED_BODY, RETAINED_END, RETAINED_HEAD
from broker.routing import Router
from broker.shard import DELAY_KIND, SCRATCH_KIND, Journal, Shard, keys
from broker.store import Bulk, ShardStore, StoreError
from broker.time import TURN_MS, Clock, TimerHandle

if TYPE_CHECKING:
    from broker.node.node import Node, StoredNamespace

log = logging.getLogger("triwire.node")

Action = Callable[[], None]

# The keys that hold messages. All others are fetched before a namespace is loaded.
BULK: Final = (
    Bulk(*keys.under(DELAY_KIND), summary=len(keys.key(DELAY_KIND, 0))),
    Bulk(*keys.under(SCRATCH_KIND)),
    Bulk(RETAINED_HEAD, RETAINED_END),
    Bulk(RETAINED_BODY, RETAINED_BODY + b"\xff"),
)
NOT_LOADED: Final = "the namespace could not be loaded"


class HeldClock:
    """A namespace's clock, on which nothing runs until `release`.

    From then on its attributes are the node's clock's own methods, so it costs a message nothing.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._held: list[Action] | None = []
        self.now = clock.now
        self.run_in_executor = clock.run_in_executor

    def soon(self, action: Action) -> None:
        if self._held is None:
            self._clock.soon(action)
        else:
            self._held.append(action)

    def after(self, delay_ms: int, action: Action) -> TimerHandle:
        return _HeldTimer(self._clock, delay_ms, self.soon, action)

    def release(self) -> None:
        held, self._held = self._held, None
        vars(self).update(soon=self._clock.soon, after=self._clock.after)
        for action in held or ():
            self._clock.soon(action)


class _HeldTimer:
    """A timer that can be cancelled even while its action is held back."""

    def __init__(
        self, clock: Clock, delay_ms: int, hold: Callable[[Action], None], action: Action
    ) -> None:
        self._action: Action | None = action
        self._timer = clock.after(delay_ms, partial(hold, self._run))

    def cancel(self) -> None:
        self._action = None
        self._timer.cancel()

    def _run(self) -> None:
        action, self._action = self._action, None
        if action is not None:
            action()


class Loadable(Protocol):
    """A namespace, or a partition shard."""

    @property
    def router(self) -> Router: ...

    def load(self) -> Iterator[None]: ...

    def abandon(self, why: BrokerError) -> None: ...


T = TypeVar("T", bound=Loadable)


def open_shard(
    node: Node,
    stored: StoredNamespace,
    store: ShardStore,
    clock: Clock,
    failed: Callable[[StoreError], None],
) -> Shard:
    journal = Journal(store, clock, failed)
    return Shard(stored.name, journal, stored.limits, node.settings, node.cache, node.pager)


def open_namespace(
    node: Node, stored: StoredNamespace, store: ShardStore, clock: Clock
) -> Namespace:
    shard = open_shard(node, stored, store, clock, lambda error: node.failed(namespace, error))
    namespace: Namespace = Namespace(node, shard, stored.shard)
    return namespace


def load_now(opened: T) -> T:
    """Load in this turn. Raises `StoreError`."""
    try:
        for _ in opened.load():
            pass
    except StoreError:
        opened.abandon(Unavailable(NOT_LOADED))
        raise
    return opened


class Loader(Generic[T]):
    """Loads what `build` makes, a turn at a time, for as long as it is `wanted`.

    `done` gets that, or the error, or None if it is no longer wanted.
    """

    def __init__(
        self,
        clock: Clock,
        build: Callable[[Clock], T],
        wanted: Callable[[], bool],
        done: Callable[[T | StoreError | None], None],
    ) -> None:
        self._clock = clock
        self._held = HeldClock(clock)
        self._opened = build(self._held)
        self._steps: Iterator[None] = self._opened.load()
        self._wanted = wanted
        self._done = done

    def run(self) -> None:
        shard = self._opened.router.shard
        if not self._wanted() or shard.journal.closed:
            self._give_up(None)
            return
        until = self._clock.now() + TURN_MS
        try:
            for _ in self._steps:
                if self._clock.now() >= until:
                    self._clock.soon(self.run)
                    return
        except StoreError as error:
            self._give_up(error)
        except Exception:
            log.exception("internal error while namespace %r was being loaded", shard.name)
            self._give_up(StoreError("an internal error"))
        else:
            self._opened.router.changed()  # rights may have changed meanwhile
            self._held.release()
            self._done(self._opened)

    def _give_up(self, error: StoreError | None) -> None:
        self._opened.abandon(Unavailable(NOT_LOADED))
        self._held.release()
        self._done(error)
