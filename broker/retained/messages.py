"""The last retained message of each subject. They live in the store, in order of subject."""

from collections.abc import Callable
from functools import partial
from hashlib import sha256
from itertools import takewhile
from typing import Final, NamedTuple

from broker.access import SUBJECT, Caller, Permissions, Right
from broker.messages import ANY, LITERAL, MESH, MQTT, PLAIN, Envelope, Item, Pattern
from broker.retained.expiry import Sweep
from broker.routing import REFUSED, ROUTED, STORED, Router, Trie
from broker.shard import keys, pack_rows, unpack_rows
from broker.store import Pairs

# Each is followed by the subject, and holds one packed row.
RETAINED_HEAD: Final = keys.key("retained")
RETAINED_BODY: Final = keys.key("retained-large")
RETAINED_END: Final = RETAINED_HEAD + b"\xff"
# A larger message is under BODY, and under HEAD without its data, so that a page has a known size.
INLINE_BYTES: Final = 4096
PAGE_KEYS: Final = 256
# Stores limit the length of a key, so the rest of a longer subject is hashed.
KEY_BYTES: Final = 1024


class RetainedBatch(NamedTuple):
    messages: list[Envelope]
    following: bytes | None  # the key to go on from, unless this is the last page
    changed: set[str]  # the subjects published to meanwhile, whose messages may be out of date


class Selection:
    """The retained messages that a pattern matches and a user may read, and where they lie."""

    def __init__(self, user: Permissions, pattern: Pattern, exclusions: list[Pattern]) -> None:
        self._user = user
        self._levels = pattern.levels
        self._trie: Trie[Pattern] = Trie()
        for each in (pattern, *exclusions):
            self._trie.add(each.levels, each)
        fixed = [text for _, text in takewhile(lambda level: level[0] == LITERAL, pattern.levels)]
        stem = "/".join(fixed).encode()
        if len(fixed) == len(pattern.levels):
            self.start = RETAINED_HEAD + _encoded(stem)
            self.stop = self.start + b"\0"
        else:
            self.start = RETAINED_HEAD + stem[:KEY_BYTES]
            self.stop = _after_branch(stem) if fixed else RETAINED_END

    def wants(self, subject: str) -> bool:
        found = [each.excludes for each in self._trie.match(subject) if not each.skips(subject)]
        return bool(found) and not any(found) and self._user.may(Right.READ, SUBJECT, subject)

    def after(self, key: bytes, subject: str) -> bytes:
        """Where to look next after a message: the keys passed over cannot match."""
        words, branch = subject.encode().split(b"/"), b""
        for word, (kind, text) in zip(words, self._levels, strict=False):
            wanted = text.encode()
            if kind == ANY or len(branch) + max(len(word), len(wanted)) >= KEY_BYTES:
                return key + b"\0"
            if word != wanted if kind == LITERAL else not word.startswith(wanted):
                # Within this branch, matches begin at the wanted word and again just below it.
                starts = (RETAINED_HEAD + branch + wanted, RETAINED_HEAD + branch + wanted + b"/")
                beyond = _after_branch(branch[:-1]) if branch else RETAINED_END
                return next((start for start in starts if start > key), beyond)
            branch += word + b"/"
        return _after_branch(branch[:-1]) if len(words) > len(self._levels) else key + b"\0"


class _Change:
    """A node in the linked list of changes. Only reads under way keep the older ones alive."""

    def __init__(self) -> None:
        self.subject = ""
        self.next: _Change | None = None

    def since(self) -> set[str]:
        subjects, change = set(), self
        while change.next is not None:
            subjects.add(change.subject)
            change = change.next
        return subjects


class Retained:
    def __init__(self, router: Router) -> None:
        self.announced: dict[str, Envelope] = {}  # the broker's own, which are not stored
        self._router = router
        self._shard = router.shard
        self._journal = router.shard.journal
        self._latest = _Change()
        self.changes = 0
        self._mark = 0  # the commit that holds the latest change
        self._empty = False  # known to be, which saves every subscription a read
        self._sweep = Sweep(router.shard, self._clear_expired)

    def load(self) -> None:
        def probed(pairs: Pairs) -> None:
            self._empty = not pairs and not self.changes
            if pairs:
                self._sweep.expect(0)

        self._journal.scan(RETAINED_HEAD, RETAINED_END, 1, probed)

    def close(self) -> None:
        self._sweep.close()

    def keep(self, envelope: Envelope) -> int:
        """Replace a subject's message, or with an empty one clear it. Returns the router's bits."""
        subject, journal = envelope.address.subject, self._journal
        if not envelope.size:
            self._clear(subject)
            return ROUTED | STORED
        if self._shard.refusal:
            self._shard.discards["storage_full"] += 1
            return ROUTED | REFUSED
        name = _encoded(subject.encode())
        if len(envelope.data) > INLINE_BYTES:
            journal.put(RETAINED_BODY + name, _packed(envelope))
            envelope = envelope.resent(envelope.arrival, envelope.address, envelope.props)
            envelope.data = b""
        else:
            journal.delete(RETAINED_BODY + name)
        journal.put(RETAINED_HEAD + name, _packed(envelope))
        self._empty = False
        self._changed(subject)
        self._await_expiry(envelope)
        return ROUTED | STORED

    def delete(self, client: Caller, subject: str) -> None:
        """Clear a subject's message without telling its subscribers."""
        self._router.check_writer(client, MESH, subject)
        self._clear(subject)

    def announce(self, envelope: Envelope) -> None:
        """Publish and retain one of the broker's own statistics. It is not counted as traffic."""
        self.announced[envelope.address.subject] = envelope
        for target, options in self._router.listeners(envelope, MQTT):
            target.offer(envelope, options, False)

    def read(
        self, selection: Selection, start: bytes, most: int, done: Callable[[RetainedBatch], None]
    ) -> None:
        """Fetch up to so many messages from a key on. A page that is not the last may be empty."""
        if self._empty:
            done(RetainedBatch([], None, set()))
            return
        change = self._latest

        def finish(messages: list[Envelope], following: bytes | None) -> None:
            changed = change.since()
            live = [each for each in messages if self._lives(each, changed)]
            done(RetainedBatch(live, following, changed))

        def scanned(pairs: Pairs) -> None:
            found: list[Envelope] = []
            for key, value in pairs:
                envelope = unpacked(value)
                if not selection.wants(envelope.address.subject):
                    continue
                if len(found) == most:
                    return finish(found, key)
                if not envelope.data:
                    return self._read_large(key, found, finish)
                found.append(envelope)
            if len(pairs) < PAGE_KEYS:
                return finish(found, None)
            return finish(found, selection.after(key, envelope.address.subject))

        self.scan(start, selection.stop, scanned)

    def scan(self, start: bytes, stop: bytes, done: Callable[[Pairs], None]) -> None:
        """A page of keys that shows every change made so far."""
        if start >= stop:
            done([])
        else:
            scan = partial(self._shard.throttle.scan, start, stop, PAGE_KEYS, done)
            self._journal.when_marked(self._mark, scan)

    def _read_large(
        self, key: bytes, found: list[Envelope], done: Callable[[list[Envelope], bytes], None]
    ) -> None:
        """End a page with a large message."""

        def fetched(pairs: Pairs) -> None:
            large = [self._shard.memory.shared(unpacked(value)) for _, value in pairs]
            done(found + large, key + b"\0")

        body = RETAINED_BODY + key.removeprefix(RETAINED_HEAD)
        self._shard.throttle.scan(body, body + b"\0", 1, fetched)

    def _clear_expired(self, start: bytes | None, done: Callable[[bytes | None], None]) -> None:
        change = self._latest

        def scanned(pairs: Pairs) -> None:
            changed = change.since()
            for _, value in pairs:
                envelope = unpacked(value)
                if self._lives(envelope, changed):
                    self._await_expiry(envelope)
            done(next_page(pairs))

        self.scan(start or RETAINED_HEAD, RETAINED_END, scanned)

    def _await_expiry(self, envelope: Envelope) -> None:
        if (expiry := _expiry(envelope)) is not None:
            self._sweep.expect(expiry)

    def _lives(self, envelope: Envelope, changed: set[str]) -> bool:
        """An expired message is cleared when a read or a sweep comes upon it."""
        expiry = _expiry(envelope)
        if expiry is None or expiry > self._shard.clock.now():
            return True
        if envelope.address.subject not in changed:
            self._clear(envelope.address.subject)
            self._shard.discards["expired"] += 1
            if self._router.tracer is not None:
                self._router.tracer.retained_expired(envelope)
        return False

    def _clear(self, subject: str) -> None:
        name = _encoded(subject.encode())
        self._journal.delete(RETAINED_HEAD + name)
        self._journal.delete(RETAINED_BODY + name)
        self._changed(subject)

    def _changed(self, subject: str) -> None:
        change, self._latest = self._latest, _Change()
        change.subject, change.next = subject, self._latest
        self.changes += 1
        self._mark = self._journal.mark()


def next_page(pairs: Pairs) -> bytes | None:
    """The key from which a scan goes on, unless this page is its last."""
    return pairs[-1][0] + b"\0" if len(pairs) == PAGE_KEYS else None


def _expiry(envelope: Envelope) -> int | None:
    ttl_ms = envelope.props.ttl_ms
    return None if ttl_ms is None else envelope.arrival + ttl_ms


def _encoded(subject: bytes) -> bytes:
    if len(subject) <= KEY_BYTES:
        return subject
    return subject[:KEY_BYTES] + sha256(subject).hexdigest().encode()


def _after_branch(stem: bytes) -> bytes:
    """The first key past a subject and all below it. "0" is the character after "/"."""
    return RETAINED_HEAD + (stem + b"0" if len(stem) < KEY_BYTES else stem[:KEY_BYTES] + b"\xff")


def _packed(envelope: Envelope) -> bytes:
    return pack_rows([Item(0, envelope, PLAIN)], 0)


def unpacked(value: bytes) -> Envelope:
    return unpack_rows(value, 0)[0].envelope
