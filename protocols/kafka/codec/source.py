"""Assembles one generated function. Its text comes from the tables, never from a client."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import Any

from protocols.kafka.codec import primitives
from protocols.kafka.codec.table import Field


class Source:
    """A `sliced` function is a generator, which yields after each turn's worth of elements."""

    def __init__(self, parameters: str, sliced: bool) -> None:
        self.sliced = sliced
        self._lines = [f"def generated({parameters}):"]
        self._depth = 1
        self._names: dict[str, Any] = {**vars(primitives), "struct": struct}

    def add(self, *lines: str) -> None:
        self._lines += ["    " * self._depth + line for line in lines]

    @contextmanager
    def block(self, opening: str) -> Iterator[None]:
        self.add(f"{opening}:")
        self._depth += 1
        yield
        self._depth -= 1

    @contextmanager
    def loop(self, opening: str) -> Iterator[None]:
        with self.block(opening):
            yield
            if self.sliced:
                self.add("if budget.ends_slice(): yield")

    def call(self, function: object, arguments: str) -> str:
        """The expression that calls another generated function."""
        return f"{'yield from ' * self.sliced}{self.constant(function)}({arguments})"

    def constant(self, value: object) -> str:
        """A name by which the function can refer to an object."""
        name = f"constant_{len(self._names)}"
        self._names[name] = value
        return name

    def build(self, title: str) -> Any:
        if self.sliced:
            self.add("yield")  # never reached; it makes a generator of a table with no array
        exec(compile("\n".join(self._lines), f"<{title}>", "exec"), self._names)
        return self._names["generated"]


def runs(fields: list[Field]) -> Iterator[list[Field]]:
    """The untagged fields in order. Fixed-width neighbours come together, to be packed as one."""
    inline = [field for field in fields if field.present and field.tag is None]
    for fixed, run in groupby(inline, key=lambda field: field.shape.kind.fixed):
        if fixed:
            yield list(run)
        else:
            yield from ([field] for field in run)


def tagged(fields: list[Field]) -> list[Field]:
    found = [field for field in fields if field.present and field.tag is not None]
    return sorted(found, key=lambda field: field.tag or 0)
