"""The REST API, with a module for each kind of resource."""

from typing import Final

from protocols.http.routes import (
    connections,
    definitions,
    groups,
    mesh,
    metrics,
    namespaces,
    overview,
    queues,
    rabbitmq,
    receiving,
    sending,
    sessions,
    topics,
    users,
)

_FILES: Final = (
    sending,
    receiving,
    queues,
    topics,
    groups,
    mesh,
    connections,
    sessions,
    users,
    namespaces,
    overview,
    metrics,
    definitions,
    rabbitmq,
)
OPERATIONS: Final = [operation for file in _FILES for operation in file.route.operations]
