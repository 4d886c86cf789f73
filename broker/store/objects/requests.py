"""Makes requests of the object store off the loop, counts them, and says how they are going."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Final, TypeVar

from broker.settings import SECOND
from broker.store.objects.bucket import Bucket, BucketError, Missing
from broker.time import Clock

logger = logging.getLogger("triwire.objects")

T = TypeVar("T")
Action = Callable[[], None]
# Runs work off the core's thread, and then on that thread the action that the work returned.
Executor = Callable[[Callable[[], Action]], None]

PUT: Final = "put"
GET: Final = "get"
DELETE: Final = "delete"
# Each kind has its own slots, so that uploads that hang hold up no read. The mover makes
# three uploads at once, and each shard with diskless logs one.
SLOTS: Final = {PUT: 16, GET: 4, DELETE: 2}
# A request that has taken this long raises the alarm, and readers stop waiting for it.
SLOW_MS: Final = {PUT: 10 * SECOND, GET: 5 * SECOND, DELETE: 10 * SECOND}
# A failure that no later request has outdone stops counting after this.
FORGET_MS: Final = 30 * SECOND


class Threads:
    """An `Executor` whose threads do not keep the process alive while a request hangs."""

    def __init__(self, post: Callable[[Action], object]) -> None:
        self._post = post
        self._jobs: SimpleQueue[Callable[[], Action] | None] = SimpleQueue()
        self._threads = self._busy = 0
        self._closed = False

    def __call__(self, work: Callable[[], Action]) -> None:
        self._busy += 1
        if self._busy > self._threads:
            self._threads += 1
            threading.Thread(target=self._serve, name="objects", daemon=True).start()
        self._jobs.put(work)

    def close(self) -> None:
        self._closed = True
        for _ in range(self._threads):
            self._jobs.put(None)

    def _serve(self) -> None:
        while work := self._jobs.get():
            finish = partial(self._finish, work())
            if not self._closed:
                self._post(finish)
            del work, finish  # they may hold megabytes

    def _finish(self, action: Action) -> None:
        self._busy -= 1
        if not self._closed:
            action()


class Requests:
    def __init__(self, bucket: Bucket, clock: Clock, execute: Executor) -> None:
        self.bucket = bucket
        self.counts = dict.fromkeys(SLOTS, 0)
        self.failures = dict.fromkeys(SLOTS, 0)
        self.uploaded_bytes = self.downloaded_bytes = 0
        self._clock = clock
        self._execute = execute
        self._waiting: dict[str, deque[Action]] = {kind: deque() for kind in SLOTS}
        self._started: dict[str, list[int]] = {kind: [] for kind in SLOTS}  # of those under way
        self._failed: dict[str, tuple[int, str]] = {}  # by kind: when, and why

    def trouble(self, *kinds: str) -> str:
        """What is wrong with requests of these kinds, if anything."""
        now = self._clock.now()
        for kind in kinds:
            if kind in self._failed and now - self._failed[kind][0] < FORGET_MS:
                return self._failed[kind][1]
            if self.slow(kind):
                waited = (now - self._started[kind][0]) // SECOND
                return f"the object store {self.bucket.url} has not answered for {waited} s"
        return ""

    def slow(self, kind: str) -> bool:
        started = self._started[kind]
        return bool(started) and self._clock.now() - started[0] >= SLOW_MS[kind]

    def has_room(self, kind: str) -> bool:
        return len(self._started[kind]) < SLOTS[kind]

    def note_failure(self, kind: str, error: BucketError) -> None:
        text = f"a {kind.upper()} failed at the object store {self.bucket.url}: {error}"
        if not self.trouble(kind) or kind not in self._failed:
            logger.warning("%s; trying again until it works", text)
        self._failed[kind] = self._clock.now(), text
        self.failures[kind] += 1

    def submit(
        self, kind: str, work: Callable[[Bucket], T], done: Callable[[T | BucketError], None]
    ) -> None:
        """Run work that makes one request, off the loop."""
        self._waiting[kind].append(partial(self._start, kind, work, done))
        self._admit(kind)

    def _admit(self, kind: str) -> None:
        while self._waiting[kind] and self.has_room(kind):
            self._waiting[kind].popleft()()

    def _start(
        self, kind: str, work: Callable[[Bucket], T], done: Callable[[T | BucketError], None]
    ) -> None:
        started = self._clock.now()
        self._started[kind].append(started)
        self.counts[kind] += 1
        finish = partial(self._finish, kind, started, done)
        self._execute(lambda: partial(finish, attempt(work, self.bucket)))

    def _finish(
        self,
        kind: str,
        started: int,
        done: Callable[[T | BucketError], None],
        result: T | BucketError,
    ) -> None:
        self._started[kind].remove(started)
        if isinstance(result, BucketError) and not (kind == GET and isinstance(result, Missing)):
            self.note_failure(kind, result)
        elif self._failed.pop(kind, None):
            logger.info("the object store answers a %s again", kind.upper())
        self._admit(kind)
        done(result)


def attempt(work: Callable[[Bucket], T], bucket: Bucket) -> T | BucketError:
    """The result of work that makes requests, or why it failed. Blocks, and never raises."""
    try:
        return work(bucket)
    except BucketError as error:
        return type(error)(str(error))  # its traceback would keep the payload alive
    except BaseException as error:  # a panic in obstore is no Exception, and must be answered
        logger.exception("internal error in a request to the object store")
        return BucketError(f"an internal error ({type(error).__name__})")
