"""Makes a command's options from the type of a REST body, so that the two never differ."""

from collections.abc import Callable
from typing import Any, Final

import click
from msgspec import Struct, inspect

from broker.settings import Unit
from triwire._server import values
from triwire.commands.remote import Command

NONE: Final = "none"


class Value(click.ParamType):  # type: ignore[type-arg]
    """Reads a field's value as a settings file would, and `none` as null where that is allowed."""

    def __init__(self, field: inspect.Field) -> None:
        kinds = field.type.types if isinstance(field.type, inspect.UnionType) else (field.type,)
        self.kind = kinds[0]
        self.nullable = inspect.NoneType() in kinds
        self.is_list = isinstance(self.kind, inspect.CollectionType)
        self.is_map = isinstance(self.kind, inspect.DictType)
        self._unit = Unit.PLAIN
        if field.name.endswith(("_ms", "_bytes", "_bytes_per_second")):
            self._unit = Unit.MILLISECONDS if field.name.endswith("_ms") else Unit.BYTES
        self.name = self._shape() + (f"|{NONE}" if self.nullable or self.is_list else "")

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return self.name

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == NONE and (self.nullable or self.is_list):
            return [] if self.is_list else Null
        try:
            return self._read(value)
        except ValueError as expected:
            self.fail(f"{value!r} must be {expected}", param, ctx)

    def _read(self, text: str) -> object:
        match self.kind:
            case inspect.BoolType():
                return values.read_switch(text)
            case inspect.IntType():
                return values.read_amount(text, self._unit)
            case inspect.FloatType():
                return values.read_fraction(text)
            case inspect.DictType():
                return dict([pair(text)])
        return [text] if self.is_list else text

    def _shape(self) -> str:
        match self.kind:
            case inspect.LiteralType(values=choices):
                return "|".join(map(str, choices))
            case inspect.BoolType():
                return "on|off"
            case inspect.IntType() | inspect.FloatType():
                return {Unit.BYTES: "SIZE", Unit.MILLISECONDS: "TIME"}.get(self._unit, "N")
        return "PATTERN" if self.is_list else "KEY=VALUE" if self.is_map else "NAME"


class Null:
    """An option given as `none`, which click must not mistake for one not given."""


def pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError("KEY=VALUE")
    return name, value


def read_duration(text: str) -> int:
    return values.read_amount(text, Unit.MILLISECONDS)


def options_of(body: type[Struct], *omitted: str) -> Callable[[Command], Command]:
    def add(command: Command) -> Command:
        described = inspect.type_info(body)
        assert isinstance(described, inspect.StructType)
        for field in sorted(described.fields, key=lambda each: each.name, reverse=True):
            if field.name not in omitted:
                value = Value(field)
                repeats = value.is_list or value.is_map
                flag = "--" + field.name.replace("_", "-")
                meaning = "May be repeated." if repeats else None
                click.option(flag, type=value, multiple=repeats, help=meaning)(command)
        return command

    return add


def body_from(options: dict[str, Any]) -> dict[str, Any]:
    """Build a request body from the options that were given."""
    body: dict[str, Any] = {}
    for name, value in options.items():
        if isinstance(value, tuple) and value and isinstance(value[0], dict):
            body[name] = {key: each[key] for each in value for key in each}
        elif isinstance(value, tuple) and value:
            body[name] = [item for each in value for item in each]
        elif value not in (None, ()):
            body[name] = None if value is Null else value
    return body
