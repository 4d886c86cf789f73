"""Assembles one generated function. Its text comes from the tables, never from a client."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import Any

from protocols.kafka.codec import primitives
from protocols.kafka.codec.table import Field


class Source:
    def __init__(self, parameters: str) -> None:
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

    def constant(self, value: object) -> str:
        """A name by which the function can refer to an object."""
        name = f"constant_{len(self._names)}"
        self._names[name] = value
        return name

    def build(self, title: str) -> Any:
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
