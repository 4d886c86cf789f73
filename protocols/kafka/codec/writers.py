"""Generates the function that writes one table at one version, on first use."""

import struct
from collections.abc import Callable
from functools import cache
from typing import Any, cast

from protocols.kafka.codec.primitives import Budget
from protocols.kafka.codec.source import Source, runs, tagged
from protocols.kafka.codec.table import Field, Kind, Shape, Struct, fields_at

Writer = Callable[[Any, Callable[[bytes], None], Budget], Any]


@cache
def writer(table: type[Struct], version: int, flexible: bool, sliced: bool = False) -> Writer:
    """A function of (value, put, budget) that calls `put` with each piece of the encoding."""
    return _WriterSource(version, flexible, sliced).of(table)


class _WriterSource(Source):
    def __init__(self, version: int, flexible: bool, sliced: bool) -> None:
        super().__init__("message, put, budget", sliced)
        self._version = version
        self._flexible = flexible

    def of(self, table: type[Struct]) -> Writer:
        fields = fields_at(table, self._version)
        for run in runs(fields):
            if run[0].shape.kind.fixed:
                layout = "".join(field.shape.kind.value for field in run)
                self._fixed(", ".join(f"message.{field.name}" for field in run), layout)
            else:
                self.add(f"value = message.{run[0].name}")
                self._value("value", run[0].shape)
        if self._flexible:
            self._tags(tagged(fields))
        self.add("return")
        return cast(Writer, self.build(f"write {table.__name__} v{self._version}"))

    def _tags(self, fields: list[Field]) -> None:
        if not fields:
            self.add("put(b'\\0')")
            return
        self.add("tags, outer_put = [], put")
        for field in fields:
            self.add(f"value = message.{field.name}")
            unset = field.default in ([], ())
            with self.block("if value" if unset else f"if value != {self.constant(field.default)}"):
                self.add("pieces = []", "put = pieces.append")
                self._value("value", field.shape)
                self.add(f"tags.append(({field.tag}, pieces))")
        self.add("outer_put(tagged_section(tags) if tags else b'\\0')")

    def _fixed(self, values: str, layout: str) -> None:
        self.add(f"put({self.constant(struct.Struct(f'>{layout}').pack)}({values}))")

    def _value(self, value: str, shape: Shape) -> None:
        if not shape.optional:
            self._content(value, shape)
            return
        with self.block(f"if {value} is None"):
            if shape.kind is not Kind.STRUCT:
                self._length("-1" if shape.nullable else "0", shape)
            elif shape.nullable:
                self._fixed("-1", "b")
            else:
                self._content(f"{self.constant(shape.struct)}()", shape)
        with self.block("else"):
            self._content(value, shape)

    def _length(self, length: str, shape: Shape) -> None:
        if self._flexible:
            self.add(f"put(varint({length} + 1))")
        else:
            self._fixed(length, "h" if shape.kind is Kind.STRING else "i")

    def _content(self, value: str, shape: Shape) -> None:
        if shape.kind.fixed:
            self._fixed(value, shape.kind.value)
        elif shape.kind is Kind.STRUCT:
            if shape.nullable:
                self._fixed("1", "b")
            nested = writer(shape.struct, self._version, self._flexible, self.sliced)
            self.add(self.call(nested, f"{value}, put, budget"))
        elif shape.item is not None:
            self._length(f"len({value})", shape)
            with self.loop(f"for item in {self._elements(value)}"):
                self._value("item", shape.item)
        elif shape.kind is Kind.CHUNKS:
            self._length(f"sum(map(len, {value}))", shape)
            with self.block(f"for chunk in {value}"):
                self.add("put(chunk)")
        else:
            self.add(f"raw = {value}.encode()" if shape.kind is Kind.STRING else f"raw = {value}")
            self._length("len(raw)", shape)
            self.add("put(raw)")

    def _elements(self, array: str) -> str:
        if self.sliced:
            return f"tuple({array})"  # it may be the core's own, and change between slices
        self.add(f"budget.left -= len({array})", "if budget.left < 0: raise TooManyElementsError")
        return array
