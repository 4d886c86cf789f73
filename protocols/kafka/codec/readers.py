"""Generates the function that reads one table at one version, on first use.

A read past the end raises IndexError or struct.error by itself; the caller turns those into
MalformedError. Slices would not, so each of their lengths is checked here.
"""

import struct
from collections.abc import Callable
from functools import cache
from typing import Any, cast

from protocols.kafka.codec.primitives import Budget
from protocols.kafka.codec.source import Source, runs, tagged
from protocols.kafka.codec.table import Field, Kind, Shape, Struct, fields_at

Reader = Callable[[bytes, int, Budget], Any]


@cache
def reader(table: type[Struct], version: int, flexible: bool, sliced: bool = False) -> Reader:
    """A function from (data, position, budget) to the value there and the position after it."""
    return _ReaderSource(version, flexible, sliced).of(table)


class _ReaderSource(Source):
    def __init__(self, version: int, flexible: bool, sliced: bool) -> None:
        super().__init__("data, at, budget", sliced)
        self._version = version
        self._flexible = flexible

    def of(self, table: type[Struct]) -> Reader:
        fields = fields_at(table, self._version)
        for run in runs(fields):
            if run[0].shape.kind.fixed:
                layout = "".join(field.shape.kind.value for field in run)
                self._fixed(", ".join(f"f_{field.name}" for field in run), layout)
            else:
                self._value(f"f_{run[0].name}", run[0].shape, f"{table.__name__}.{run[0].name}")
        if self._flexible:
            self._tags(tagged(fields))
        arguments = ", ".join(
            f"{field.name}={f'f_{field.name}' if field.present else self._default(field)}"
            for field in fields
            if field.present or field.required
        )
        self.add(f"return {self.constant(table)}({arguments}), at")
        return cast(Reader, self.build(f"read {table.__name__} v{self._version}"))

    def _default(self, field: Field) -> str:
        return "[]" if field.default == [] else self.constant(field.default)

    def _tags(self, fields: list[Field]) -> None:
        self.add(*(f"f_{field.name} = {self._default(field)}" for field in fields))
        with self.block("if not data[at]"):
            self.add("at += 1")
        with self.block("else"):
            self.add("tags, after = read_tags(data, at, budget)")
            for field in fields:
                with self.block(f"if {field.tag} in tags"):
                    self.add(f"data, at = tags[{field.tag}], 0")
                    self._value(f"f_{field.name}", field.shape, field.name)
            self.add("at = after")

    def _fixed(self, targets: str, layout: str) -> None:
        packing = struct.Struct(f">{layout}")
        self.add(f"{targets}, = {self.constant(packing.unpack_from)}(data, at)")
        self.add(f"at += {packing.size}")

    def _value(self, target: str, shape: Shape, label: str) -> None:
        if shape.kind.fixed:
            self._fixed(target, shape.kind.value)
            return
        if shape.kind is not Kind.STRUCT:
            self._length(shape)
        elif shape.nullable:
            self._fixed("size", "b")
        if not shape.nullable:
            self._content(target, shape, label)
            return
        with self.block("if size < 0"):
            self.add(f"{target} = None")
        with self.block("else"):
            self._content(target, shape, label)

    def _length(self, shape: Shape) -> None:
        if not self._flexible:
            self._fixed("size", "h" if shape.kind is Kind.STRING else "i")
            return
        self.add("size = data[at]")
        with self.block("if size < 0x80"):
            self.add("at += 1")
        with self.block("else"):
            self.add("size, at = read_varint(data, at)")
        self.add("size -= 1")

    def _content(self, target: str, shape: Shape, label: str) -> None:
        if shape.kind is Kind.STRUCT:
            nested = reader(shape.struct, self._version, self._flexible, self.sliced)
            self.add(f"{target}, at = {self.call(nested, 'data, at, budget')}")
        elif shape.item is not None:
            self._array(target, shape.item, label)
        else:
            too_long = " or size > MAX_STRING" if shape.kind is Kind.STRING else ""
            with self.block(f"if not 0 <= size <= len(data) - at{too_long}"):
                self.add(f"raise bad_length({label!r}, size, len(data) - at)")
            forms = {Kind.STRING: f"text({{}}, {label!r})", Kind.CHUNKS: "[{}]"}
            form = forms.get(shape.kind, "{}")
            self.add(f"{target} = {form.format('data[at : at + size]')}", "at += size")

    def _array(self, target: str, item: Shape, label: str) -> None:
        self.add(f"budget.spend(size, len(data) - at, {label!r})", f"{target} = []")
        with self.loop("for _ in range(size)"):
            self._value("item", item, label)
            self.add(f"{target}.append(item)")
