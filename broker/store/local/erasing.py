"""Empties a data directory, for the test kit's reset."""

import shutil
from pathlib import Path

from broker.store.local import directory as layout


def holds_store(directory: Path) -> bool:
    return (directory / layout.FORMAT_FILE).exists()


def erase_directory(directory: Path) -> None:
    """Delete the files of a store that has been closed, and leave any others."""
    shutil.rmtree(directory / layout.SEGMENTS)
    for name in (f"{layout.INDEX_FILE}*", layout.WATERMARK_FILE, layout.FORMAT_FILE):
        for file in directory.glob(name):
            file.unlink()
