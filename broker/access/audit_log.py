"""The audit log: who logged in, and who changed what. No secret is ever written to it."""

import logging
from typing import Final

_log: Final = logging.getLogger("triwire.audit")


def audit(event: str, **facts: object) -> None:
    _log.info("%s %s", event, " ".join(f"{name}={value!r}" for name, value in facts.items()))
