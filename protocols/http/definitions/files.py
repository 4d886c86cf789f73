"""Reads a definitions file, with the liberties that RabbitMQ 3 allowed in JSON written by hand.

Those are comments, trailing commas, single quotes, and a lone backslash as in "^amq\\.gen".
"""

import json
import re
from typing import Any, Final

from broker.errors import Invalid
from protocols.http.definitions.document import Definitions
from protocols.http.validation import read_body

_COMMENT: Final = r"//[^\n]*+|/\*(?:[^*]|\*(?!/))*+(?:\*/|\Z)"
_ESCAPE: Final = r'\\["\\/bfnrtu]'
# The first choice passes over strict JSON, so a clean file is one match.
_PARTS: Final = re.compile(
    rf"""
    (?P<strict>(?: [^"'/,]++ | "(?:[^"\\]++|{_ESCAPE})*+" | ,(?!(?:\s|{_COMMENT})*+[\]}}]) )++)
    | (?P<quote>["']) (?P<text>(?:\\.|(?!(?P=quote)).)*+) (?P<closed>(?P=quote))?
    | {_COMMENT}
    | ,
    """,
    re.VERBOSE | re.DOTALL,
)
_IN_TEXT: Final = re.compile(rf"""{_ESCAPE}|\\'?|\"""")
_RESPELLED: Final = {"\\'": "'", "\\": "\\\\", '"': '\\"'}


def read_definitions(data: bytes) -> tuple[dict[str, Any], Definitions]:
    """A file's JSON, and its definitions. Raises `Invalid` with the place of the first fault."""
    try:
        text = data.decode(json.detect_encoding(data))
        document = json.loads(_PARTS.sub(_strict, text), strict=False)
        return document, read_body(json.dumps(document).encode(), Definitions)
    except (ValueError, RecursionError) as error:
        raise Invalid(str(error)) from None


def _strict(part: re.Match[str]) -> str:
    if part["strict"]:
        return part[0]
    if not part["quote"]:
        return re.sub(r"[^\n]", " ", part[0])  # so that a later fault keeps its line and column
    text = _IN_TEXT.sub(lambda found: _RESPELLED.get(found[0], found[0]), part["text"])
    return f'"{text}"' if part["closed"] else f'"{text}'
