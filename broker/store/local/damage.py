"""How the local store reports bytes that are not what it wrote, and a machine that fails it."""

from collections.abc import Callable

from broker.store.interface import StoreError


class DamageError(StoreError):
    def __init__(self, path: str, what: str, *, hides_commits: bool = False) -> None:
        self.hides_commits = hides_commits  # whether steps of commits may have been there
        self.finding = f"{path}: {what}"
        super().__init__(f"{self.finding}; restore a backup, or run `triwire repair`")


# Told of each damage found. Start-up raises it; `check` and `repair` note it and go on.
Report = Callable[[DamageError], None]


def refuse(damage: DamageError) -> None:
    raise damage


def failure(doing: str, path: str, error: Exception) -> StoreError:
    if isinstance(error, StoreError):
        return error
    reason = error.strerror if isinstance(error, OSError) and error.strerror else error
    return StoreError(f"cannot {doing} {path}: {reason}")
