"""The report on an import: what is now in place, and all that was left out."""

from collections.abc import Callable, Iterable, Iterator
from typing import Final, Protocol, TypeVar

from msgspec import Struct

from broker.errors import BrokerError

_REFUSED: Final = "not imported"


class Record(Protocol):
    @property
    def name(self) -> str: ...


R = TypeVar("R", bound=Record)


class Ignored(BrokerError):
    """Raised by a step for a record that RabbitMQ's own import would pass over too."""


class Omission(Struct):
    """Something that was left out, whole or in part."""

    section: str
    vhost: str | None
    name: str
    reason: str

    @property
    def refused(self) -> bool:
        """Whether a whole record is missing that RabbitMQ would have imported."""
        return self.reason.startswith(_REFUSED)


class Report(Struct, omit_defaults=True):
    """`imported` counts by section what is now in place. `notes` say what works otherwise here."""

    imported: dict[str, int]
    skipped: list[Omission]
    notes: list[str] = []

    def carried(self, section: str, vhost: str | None, name: str, but: Iterable[str] = ()) -> None:
        self.imported[section] = self.imported.get(section, 0) + 1
        self.skipped += [Omission(section, vhost, name, f"imported, but {why}") for why in but]

    def left_out(self, section: str, vhost: str | None, name: str, why: object) -> None:
        self.imported.setdefault(section, 0)
        verdict = "ignored, as by RabbitMQ" if isinstance(why, Ignored) else _REFUSED
        self.skipped.append(Omission(section, vhost, name, f"{verdict}: {why}"))

    def carry(
        self, section: str, records: Iterable[R], step: Callable[[R], list[str]]
    ) -> Iterator[None]:
        """Run a step on each record, and yield after each.

        A step returns its reasons for leaving parts out, or raises if it left out the whole.
        """
        for record in records:
            vhost = getattr(record, "vhost", None)
            try:
                self.carried(section, vhost, record.name, step(record))
            except BrokerError as error:
                self.left_out(section, vhost, record.name, error)
            yield
