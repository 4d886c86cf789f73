"""How long the id of a group, or a transactional id, may be."""

from typing import Final

from broker.errors import Invalid

MAX_ID_BYTES: Final = 32_767  # the longest string that every version of Kafka's protocol carries


def check_id(kind: str, name: str) -> None:
    """Refuse an overlong id. Frameworks build long ones from application and topic names."""
    size = len(name.encode())
    if size > MAX_ID_BYTES:
        text = f"the {kind} {name[:60]!r} has {size} bytes; it may have {MAX_ID_BYTES} at most"
        raise Invalid(text, kind)


def check_named(group: str) -> None:
    """Refuse an empty group name. Only offset commits may use one, as old clients do."""
    if not group:
        raise Invalid("the group's name is empty", "group")
