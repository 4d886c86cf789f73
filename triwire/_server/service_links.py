"""Leaves out the variables that Kubernetes and Docker links set for another service's address.

For a service named `triwire-mqtt` they set `TRIWIRE_MQTT_PORT=tcp://10.0.0.7:1883`, among others.
"""

import re
from collections.abc import Mapping
from typing import Final

# Always an IP address, and never the one that means "listen everywhere".
ADDRESS: Final = re.compile(r"(?:tcp|udp|sctp)://(?!0\.0\.0\.0:|\[::\]:)[\d.a-fA-F:\[\]]+:\d+")
# What follows the service's name in the other variables that describe it.
DETAIL: Final = r"_(?:SERVICE_HOST|SERVICE_PORT(?:_.+)?|PORT_\d+_(?:TCP|UDP|SCTP)(?:_.+)?|ENV_.+)"


def without_service_links(variables: Mapping[str, str]) -> dict[str, str]:
    links = {name for name, value in variables.items() if _names_a_service(name, value)}
    services = "|".join(re.escape(name.rpartition("_")[0]) for name in links)
    detail = re.compile(f"(?:{services}){DETAIL}")
    return {
        name: value
        for name, value in variables.items()
        if name not in links and not detail.fullmatch(name)
    }


def _names_a_service(variable: str, value: str) -> bool:
    service, _, suffix = variable.rpartition("_")
    if suffix == "NAME":  # Docker gives /container/alias
        link = re.fullmatch(r"/[^/]+/([^/]+)", value)
        return link is not None and link[1].upper().replace("-", "_") == service
    return suffix == "PORT" and ADDRESS.fullmatch(value) is not None
