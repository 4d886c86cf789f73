"""The default store: a commit log and an index in one directory. docs/storage.md has the format."""

from broker.store.local.backup import back_up
from broker.store.local.checker import Findings, Load, by_number, check_directory
from broker.store.local.directory import require
from broker.store.local.erasing import erase_directory, holds_store
from broker.store.local.repair import repair_directory
from broker.store.local.store import LocalStore
from broker.store.local.system import SystemHost
