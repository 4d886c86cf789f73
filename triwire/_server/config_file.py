"""Reads the TOML file, however an editor saved it, into tables that name themselves in errors."""

import codecs
import json
import re
import tomllib
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Final, Self, TypeVar

import msgspec

from broker.settings import HOUR, Unit
from triwire._server.keys import Key, SetupError, from_home, nearest
from triwire._server.values import read_amount

Struct = TypeVar("Struct", bound=msgspec.Struct)

QUOTING: Final = 'text, sizes and durations go in straight quotes, like "10MB"'


@dataclass(frozen=True)
class Table:
    file: Path
    entries: Mapping[str, Any]
    path: tuple[str, ...] = ()

    @property
    def place(self) -> str:
        names = [name if re.fullmatch(r"[\w-]+", name) else json.dumps(name) for name in self.path]
        return f"{self.file} [{'.'.join(names)}]" if names else str(self.file)

    def checked(self, known: Collection[str]) -> Self:
        """Return the table with its keys normalised, or refuse a key that is not known."""
        entries: dict[str, Any] = {}
        for written, value in self.entries.items():
            name = written.lower().replace("-", "_")
            if name not in known:
                advice = f"did you mean {nearest(name, known)!r}?"
                if isinstance(value, dict) and self.path:
                    advice += " A name with dots in it goes in quotes."
                raise SetupError(f"{self.place}: unknown key {written!r}; {advice}")
            if name in entries:
                raise SetupError(f"{self.place}: {name} is given twice; keep one")
            entries[name] = value
        return replace(self, entries=entries)

    def values(self, keys: Mapping[str, Key]) -> dict[str, Any]:
        """Read those of the settings in `keys` that are given. Paths are relative to the file."""
        values: dict[str, Any] = {}
        for name, written in self.entries.items():
            if name in keys:
                value = keys[name].read(written, f"{self.place}: {name}")
                if keys[name].is_path and value:
                    value = str(self.beside(str(value)))
                values[name] = value
        return values

    def struct(self, kind: type[Struct], others: Collection[str] = ()) -> Struct:
        """Convert the table to a struct of the core or REST, ignoring the keys in `others`."""
        fields = kind.__struct_fields__
        given = {}
        for name, value in self.checked([*fields, *others]).entries.items():
            if name in fields:
                try:
                    given[name] = _in_base_unit(name, value)
                except ValueError as expected:
                    fault = f"{name} must be {expected}, not {value!r}"
                    raise SetupError(f"{self.place}: {fault}") from None
        try:
            return msgspec.convert(given, kind, strict=False)
        except msgspec.ValidationError as error:
            raise SetupError(f"{self.place}: {str(error).replace('$.', '')}") from None

    def beside(self, path: str) -> Path:
        return self.file.parent / from_home(path, self.place)

    def listed(self, key: str) -> list[Self]:
        """The tables `[[key]]`, numbered from 1."""
        tables: object = next((v for k, v in self.entries.items() if k.lower() == key), [])
        if not isinstance(tables, list) or not all(isinstance(t, dict) for t in tables):
            raise SetupError(f"{self.place}: begin each of {key} with a line [[{key}]]")
        return [
            replace(self, entries=entries, path=(*self.path, key, str(number)))
            for number, entries in enumerate(tables, 1)
        ]

    def named(self, key: str) -> dict[str, Self]:
        """The tables `[key.NAME]`, by name."""
        given = (v for k, v in self.entries.items() if k.lower().replace("-", "_") == key)
        tables: object = next(given, {})
        if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
            raise SetupError(f"{self.place}: write each of {key} as a table, [{key}.NAME]")
        return {
            name: replace(self, entries=entries, path=(*self.path, key, name))
            for name, entries in tables.items()
        }


def _in_base_unit(name: str, value: object) -> object:
    """A field whose name ends in a unit may be written with any unit of that kind."""
    if name.endswith(("_bytes", "_bytes_per_second")):
        return read_amount(value, Unit.BYTES)
    if name.endswith("_ms"):
        return read_amount(value, Unit.MILLISECONDS)
    if name.endswith("_hours") and re.search("[a-zA-Z]", str(value)):
        return read_amount(value, Unit.MILLISECONDS) / HOUR
    return value


def read_file(file: Path) -> Table:
    text = read_text(file)
    try:
        return Table(file, tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise SetupError(f"{file} is not valid TOML: {error}{_advice(text, str(error))}") from None


def _advice(text: str, complaint: str) -> str:
    """Suggest the usual cause of a syntax error: a look-alike character, or missing quotes."""
    if at := re.search(r"line (\d+), column (\d+)", complaint):
        found = text.split("\n")[int(at[1]) - 1][int(at[2]) - 1 :][:1]
        if not found.isascii():
            return f"; there is a {unicodedata.name(found, ascii(found)).lower()} there"
    return f"; {QUOTING}" if complaint.startswith(("Invalid value", "Expected newline")) else ""


def read_text(file: Path) -> str:
    try:
        data = file.read_bytes()
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell writes
        return re.sub(r"\r+\n?", "\n", data.decode("utf-16" if wide else "utf-8-sig"))
    except OSError as error:
        raise SetupError(f"cannot read {file}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SetupError(f"{file}: line {line} is not UTF-8; save the file as UTF-8") from None
