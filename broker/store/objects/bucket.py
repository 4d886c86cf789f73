"""What Triwire needs of an object store. Every call blocks, so none is made on the loop."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from broker.store.interface import StoreError

Piece = bytes | memoryview


class BucketError(StoreError):
    """A request failed. One that changes something may still have taken effect, or do so later."""


class Missing(BucketError):
    """The object store answered that it has no such object."""


class Refused(BucketError):
    """The object store answered that the keys do not allow the request."""


class Bucket(Protocol):
    @property
    def url(self) -> str: ...

    @property
    def address(self) -> str:
        """The URL and the endpoint: all that says where the objects are."""

    def put(self, name: str, pieces: Sequence[Piece]) -> None:
        """Store the pieces as one object, durably, and whole or not at all."""

    def get(self, name: str, start: int = 0, length: int | None = None) -> memoryview:
        """A range of an object, or all of it. A range that goes past the end comes back short."""

    def delete(self, name: str) -> None:
        """Delete an object, if it exists."""

    def names(self, folder: str) -> Iterator[str]:
        """The names that start with this and a slash. They are listed as they are needed."""
