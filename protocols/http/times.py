"""Parses the ISO 8601 times in requests."""

from datetime import UTC, datetime

from protocols.http.problems import invalid


def read_time(field: str, text: str, expected: str = "an ISO 8601 time") -> int:
    """Return Unix milliseconds. A time with no zone is UTC."""
    try:
        time = datetime.fromisoformat(text)
        return round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000)
    except (ValueError, OverflowError):
        rule = f"{expected}, such as 2030-01-31T12:00:00Z"
        raise invalid(field, f"{field} is {text[:60]!r}; it must be {rule}") from None
