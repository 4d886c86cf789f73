"""RabbitMQ's permissions, which are regular expressions, as patterns where that is exact."""

import re
from typing import Final

from broker.messages import dots_to_slashes

_LITERAL: Final = re.compile(r"((?:[\w:@=,-]|\\[.-])*)(\$|\.\*\$?)?")
_ALTERNATIVES: Final = re.compile(r"\^\((?:\?:)?([^()]*)\)(\$?)")


def patterns_for(expression: str) -> tuple[str, ...] | None:
    """None where no patterns grant the same names: a guess could grant too much."""
    if expression in ("", "^$"):
        return ()
    if expression in (".*", "^.*", "^.*$", ".+"):
        return (">",)
    choices = expression.split("|")
    if grouped := _ALTERNATIVES.fullmatch(expression):
        choices = [f"^{choice}{grouped[2]}" for choice in grouped[1].split("|")]
    patterns: list[str] = []
    for choice in choices:
        plain = _LITERAL.fullmatch(choice, 1) if choice.startswith("^") else None
        if plain is None:
            return None
        start = dots_to_slashes(plain[1].replace("\\", ""))
        if plain[2] == "$":
            patterns += [start] if start else []
        elif start.endswith("/"):
            patterns.append(f"{start}>")
        else:
            patterns += [f"{start}*", f"{start}*/>"]
    return tuple(patterns)
