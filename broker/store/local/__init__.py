"""The default store: a commit log and an index in one directory. docs/storage.md has the format."""

from broker.store.local.store import LocalStore

__all__ = ["LocalStore"]
