"""What the name of a queue, an exchange, a group, a user or a namespace may be."""

from typing import Final

from broker.errors import Invalid

# The longest that AMQP can carry, so that every protocol can name everything.
MAX_NAME_BYTES: Final = 255


def check_name(kind: str, name: str) -> str:
    try:
        size = len(name.encode())
    except UnicodeEncodeError:
        raise Invalid(f"the {kind} name {name[:60]!r} is not valid Unicode", kind) from None
    if not 0 < size <= MAX_NAME_BYTES:
        text = f"the {kind} name {name[:60]!r} has {size} bytes; it must have 1 to {MAX_NAME_BYTES}"
        raise Invalid(text, kind)
    return name
