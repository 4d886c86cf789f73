"""The REST API, with a module for each kind of resource."""

from typing import Final

from protocols.http.routes import (
    access,
    connections,
    definitions,
    exchanges,
    explanations,
    groups,
    history,
    mesh,
    metrics,
    namespaces,
    overview,
    policies,
    previews,
    queues,
    rabbitmq,
    receiving,
    search,
    sending,
    sessions,
    topics,
    topology,
    users,
)

_FILES: Final = (
    sending,
    receiving,
    queues,
    topics,
    search,
    groups,
    previews,
    exchanges,
    explanations,
    mesh,
    topology,
    policies,
    connections,
    sessions,
    users,
    access,
    namespaces,
    overview,
    history,
    metrics,
    definitions,
    rabbitmq,
)
OPERATIONS: Final = [operation for file in _FILES for operation in file.route.operations]
