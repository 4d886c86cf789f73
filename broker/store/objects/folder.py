"""The object store behind `file://`. obstore's own does not sync what it writes."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Final

from broker.store.objects.bucket import BucketError, Missing, Piece, Refused

UNFINISHED: Final = ".part"


class Folder:
    """A folder that has gone, as an unmounted one has, is away rather than empty."""

    def __init__(self, url: str, root: Path) -> None:
        self.url = self.address = url
        self._root = root

    def create(self) -> None:
        with self._translating():
            self._root.mkdir(0o700, parents=True, exist_ok=True)

    def put(self, name: str, pieces: Sequence[Piece]) -> None:
        path, draft = self._root / name, self._root / (name + UNFINISHED)
        with self._translating():
            for folder in reversed(Path(name).parents[:-1]):
                if not (self._root / folder).is_dir():
                    (self._root / folder).mkdir(0o700, exist_ok=True)
                    _sync((self._root / folder).parent)
            with os.fdopen(
                os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb"
            ) as file:
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
            draft.rename(path)
            _sync(path.parent)

    def get(self, name: str, start: int = 0, length: int | None = None) -> memoryview:
        with self._translating():
            try:
                with (self._root / name).open("rb") as file:
                    file.seek(start)
                    return memoryview(file.read(length))
            except FileNotFoundError:
                self._root.stat()
                raise Missing("there is no such file") from None

    def delete(self, name: str) -> None:
        with self._translating():
            self._root.stat()
            (self._root / (name + UNFINISHED)).unlink(missing_ok=True)
            (self._root / name).unlink(missing_ok=True)

    def names(self, folder: str) -> Iterator[str]:
        with self._translating():
            files = (path for path in (self._root / folder).rglob("*") if path.is_file())
            yield from (str(path.relative_to(self._root)) for path in files)

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except PermissionError as error:
            raise Refused(str(error)) from None
        except OSError as error:
            raise BucketError(str(error)) from None


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
