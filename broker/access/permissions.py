"""The permission check: a user's read, write and manage patterns, matched against a subject."""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Final

from broker.errors import Denied
from broker.messages import Pattern, mesh_pattern

# Results are cached for this many subjects a right, because Kafka checks on every request.
CACHED_SUBJECTS: Final = 4096


class Right(Enum):
    READ = "read"
    WRITE = "write"
    MANAGE = "manage"


class Grant:
    """The patterns of one right."""

    def __init__(self, texts: Sequence[str]) -> None:
        patterns = [mesh_pattern(text) for text in texts]
        self.allowed = [pattern for pattern in patterns if not pattern.excludes]
        self.excluded = [pattern for pattern in patterns if pattern.excludes]
        self._cache: dict[str, bool] = {}

    def covers(self, subject: str) -> bool:
        allowed = self._cache.get(subject)
        if allowed is None:
            allowed = any(pattern.matches(subject) for pattern in self.allowed) and not any(
                pattern.matches(subject) for pattern in self.excluded
            )
            if len(self._cache) >= CACHED_SUBJECTS:
                self._cache.clear()
            if len(subject) < 256:
                self._cache[subject] = allowed
        return allowed


class User:
    """One object for as long as the user exists, so that a change reaches live connections."""

    def __init__(self, name: str, admin: bool = False, namespace: str = "/") -> None:
        self.name = name
        self.admin = admin
        self.namespace = namespace  # the only one that it may enter, unless it is an admin
        self._read = self._write = self._manage = Grant(())

    def grant(self, patterns: Mapping[Right, Sequence[str]]) -> None:
        self._read = Grant(patterns.get(Right.READ, ()))
        self._write = Grant(patterns.get(Right.WRITE, ()))
        self._manage = Grant(patterns.get(Right.MANAGE, ()))

    def _granted(self, right: Right) -> Grant:
        """Avoids a dict: an enum's hash is interpreted, and sessions check every message."""
        if right is Right.READ:
            return self._read
        return self._write if right is Right.WRITE else self._manage

    def may(self, right: Right, subject: str) -> bool:
        return self.admin or self._granted(right).covers(subject)

    def overlaps(self, right: Right, pattern: Pattern) -> bool:
        """Whether it may have the right to something that a pattern matches."""
        if self.admin:
            return True
        subject = pattern.subject()
        if subject is not None:
            return self.may(right, subject)
        return any(
            pattern.overlaps(each) and not (each.skips(pattern.text) or pattern.skips(each.text))
            for each in self._granted(right).allowed
        )

    def require(self, right: Right, kind: str, name: str, subject: str) -> None:
        if not self.may(right, subject):
            text = f"user {self.name!r} may not {right.value} {kind} {name!r}"
            raise Denied(f"{text}: no {right.value} pattern matches {subject!r}", kind, name)
