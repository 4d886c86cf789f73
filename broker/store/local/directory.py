"""The names in a data directory, its format number and its lock."""

import re
from contextlib import closing
from typing import Final

from broker.store.interface import StoreError
from broker.store.local.damage import DamageError, Report
from broker.store.local.host import Closable, Host, Mode

FORMAT: Final = 1

ROOT: Final = "."
FORMAT_FILE: Final = "format"
INDEX_FILE: Final = "index.sqlite"
RESERVE_FILE: Final = "reserve"
WATERMARK_FILE: Final = "watermark"
SEGMENTS: Final = "segments"
REPAIRED: Final = "repaired"


def lock(host: Host) -> Closable:
    held = host.lock(ROOT)
    if held is None:
        raise StoreError(
            f"the data directory {host.path(ROOT)} is in use by another Triwire process; "
            "stop that one, or choose another --data-dir"
        )
    return held


def exists(host: Host) -> bool:
    return not host.listing(ROOT).keys().isdisjoint((FORMAT_FILE, INDEX_FILE, SEGMENTS, REPAIRED))


def require(host: Host) -> None:
    if not exists(host):
        raise StoreError(f"{host.path(ROOT)} is not a Triwire data directory; check --data-dir")


def verify_format(host: Host, report: Report) -> None:
    """Comes before anything else is opened, so that a newer directory stays untouched."""
    names = host.listing(ROOT)
    text = b""
    if FORMAT_FILE in names:
        with closing(host.open(FORMAT_FILE, Mode.READ)) as file:
            text = file.read(0, 64)
    stated = re.fullmatch(rb"triwire ([1-9]\d*)\s*", text)
    if stated is None:
        report(DamageError(host.path(FORMAT_FILE), "it is missing or names no format"))
    elif int(stated[1]) > FORMAT:
        raise StoreError(
            f"the data directory {host.path(ROOT)} has format {int(stated[1])}, "
            f"and this Triwire reads formats up to {FORMAT}; upgrade Triwire"
        )
    if REPAIRED in names:
        raise DamageError(host.path(REPAIRED), "a repair was interrupted")


def write_format(host: Host) -> None:
    draft = f"{FORMAT_FILE}.new"
    with closing(host.open(draft, Mode.SYNCHRONOUS)) as file:
        file.write(0, b"triwire %d\n" % FORMAT)
    host.rename(draft, FORMAT_FILE)
    host.sync_directory(ROOT)
