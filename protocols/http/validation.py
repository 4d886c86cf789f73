"""Reads a request's body and query as their types, and names the field that does not fit."""

import re
from collections.abc import Mapping
from typing import Any, Final, get_origin, get_type_hints

import msgspec

from broker.errors import Invalid
from broker.messages import did_you_mean
from protocols.http.problems import invalid

# msgspec gives the place of an error only in its text.
_PLACE: Final = re.compile(r"(.*?)(?: - at (?:`key` in )?`\$\.?([^`]*)`)?", re.DOTALL)
_ABOUT_FIELD: Final = re.compile(r"Object (contains unknown|missing required) field `(.*)`", re.S)
_TYPES: Final = {
    "int": "an integer",
    "float": "a decimal number",
    "str": "a string",
    "bytes": "base64",
    "bool": "true or false",
    "array": "a list",
    "object": "an object",
}


def read_body(data: bytes, kind: type[Any]) -> Any:
    """A `kind` that has several spellings has a method `tidied`, which gives them one."""
    data = data.removeprefix(b"\xef\xbb\xbf").strip() or b"{}"
    try:
        if hasattr(kind, "tidied"):
            return msgspec.convert(kind.tidied(msgspec.json.decode(data)), kind, strict=False)
        return msgspec.json.decode(data, type=kind)
    except msgspec.ValidationError as error:
        raise _naming_field(error, kind) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Invalid(f"the body is not JSON: {error}") from None
    except RecursionError:
        raise Invalid("the body is nested too deeply") from None


def read_query(values: Mapping[str, list[str]], kind: type[Any]) -> Any:
    lists = {name for name, hint in get_type_hints(kind).items() if get_origin(hint) is list}
    given = {name: each if name in lists else each[-1] for name, each in values.items()}
    try:
        return msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        raise _naming_field(error, kind) from None


def _naming_field(error: msgspec.ValidationError, kind: type[Any]) -> Invalid:
    parts = _PLACE.fullmatch(str(error))
    assert parts is not None
    fault, place = parts[1][:200], parts[2] or ""
    if named := _ABOUT_FIELD.fullmatch(fault):
        advice = "" if place else did_you_mean(named[2], kind.__struct_fields__)
        place = f"{place}.{named[2]}" if place else named[2]
        if named[1] == "missing required":
            return invalid(place, f"{place} is required")
        return invalid(place, f"{place} is not a known field{advice}")
    fault = _in_words(fault)
    return invalid(place, f"{place}: {fault}") if place else Invalid(f"the body: {fault}")


def _in_words(fault: str) -> str:
    """Put msgspec's "Expected `int`, got `str`" as "expected an integer, got a string"."""
    if not fault.startswith("Expected `"):
        return fault
    return re.sub(r"`([^`]*)`", _type_in_words, fault.replace("Expected", "expected", 1))


def _type_in_words(names: re.Match[str]) -> str:
    return " or ".join(_TYPES.get(name, name) for name in names[1].split(" | "))
