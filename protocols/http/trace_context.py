"""W3C Trace Context: the headers that a request passes on to the messages that it sends."""

import re
from collections.abc import Callable
from typing import Final

from broker.messages import Headers, Message

PARENT: Final = "traceparent"
STATE: Final = "tracestate"
# A version, a trace id, a parent id and flags. Versions after 00 may add fields.
_VALID: Final = re.compile(
    r"(?!ff|00.{53}-)[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(-[!-~]+)?"
)
MOST_CHARACTERS: Final = 512  # of `tracestate`, which a hop may drop if it is longer


def trace_context(values_of: Callable[[str], list[str]]) -> Headers:
    """The context in a request's headers. A malformed one is ignored, as the standard asks."""
    parent = ",".join(values_of(PARENT))
    if len(parent) > MOST_CHARACTERS or not _VALID.fullmatch(parent):
        return []
    state = ",".join(values_of(STATE))
    headers: Headers = [(PARENT, parent.encode())]
    if state and state.isascii() and len(state) <= MOST_CHARACTERS:
        headers.append((STATE, state.encode()))
    return headers


def pass_on(context: Headers, messages: list[Message]) -> None:
    """Add the context to each message that has none of its own."""
    for message in messages if context else ():
        if message.header(PARENT) is None:
            message.headers = [*message.headers, *context]
