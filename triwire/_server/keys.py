"""A declared setting as users meet it: its flag, its variable, and how its value is checked."""

import dataclasses
import difflib
import inspect
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import click

from broker.settings import Unit
from broker.store import StoreError
from triwire._server import values


class SetupError(click.ClickException):
    """A command cannot run as it is set up. The text is one line that says what to do."""


@dataclass(frozen=True)
class Key:
    name: str
    annotation: str
    default: object
    meaning: str
    unit: Unit
    least: int
    most: int | None
    choices: tuple[str, ...]
    secret: bool

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def variable(self) -> str:
        return "TRIWIRE_" + self.name.upper()

    @property
    def kind(self) -> str:
        """The name of the type: `bool`, `int`, `float`, `str` or `tuple`."""
        return self.annotation.strip("'").removesuffix(" | None").partition("[")[0]

    @property
    def is_path(self) -> bool:
        return self.name.endswith(("_dir", "_file")) or self.name == "definitions"

    def read(self, value: object, place: str) -> object:
        """Check and convert a value. `place` tells the user where they wrote it."""
        try:
            return self._convert(value)
        except ValueError as expected:
            given = "" if self.secret else f", not {value!r}"
            raise SetupError(f"{place} must be {expected}{given}") from None

    def _convert(self, value: object) -> object:
        match self.kind:
            case "bool":
                return values.read_switch(value)
            case "int":
                return self._bounded(values.read_amount(value, self.unit))
            case "float":
                return self._bounded(values.read_fraction(value))
            case "tuple":
                return values.read_list(value)
            case _ if self.choices:
                return self._chosen(value)
            case _:
                return values.read_text(value)

    def _bounded(self, number: float) -> float:
        if number < self.least:
            raise ValueError(f"at least {values.format_value(self.least, self.unit)}")
        if self.most is not None and number > self.most:
            raise ValueError(f"at most {values.format_value(self.most, self.unit)}")
        return number

    def _chosen(self, value: object) -> str:
        for choice in self.choices:
            if choice.lower() == str(value).strip().lower():
                return choice
        raise ValueError("one of " + ", ".join(self.choices))


@cache
def keys_of(*sections: type[Any]) -> dict[str, Key]:
    """The settings that these dataclasses declare."""
    return {
        field.name: Key(
            field.name, inspect.formatannotation(field.type), field.default, **field.metadata
        )
        for section in sections
        for field in dataclasses.fields(section)
    }


def nearest(name: str, known: Iterable[str], similarity: float = 0) -> str | None:
    return next(iter(difflib.get_close_matches(name, list(known), 1, similarity)), None)


def from_home(path: str, place: str) -> Path:
    """The path with any leading `~` filled in. `place` tells the user where they wrote it."""
    try:
        return Path(path).expanduser()
    except (RuntimeError, ValueError):  # no such user, or a name that none could have
        fault = f"{path!r} starts in the home directory of an unknown user"
        raise SetupError(f"{place}: {fault}") from None


@contextmanager
def reporting_store_errors() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise SetupError(str(error)) from None


@contextmanager
def needing_extra(extra: str, feature: str) -> Iterator[None]:
    """Turn a failed import of what an extra installs into advice to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SetupError(
            f"{feature} needs {error.name}; install Triwire with the extra [{extra}]"
        ) from None
