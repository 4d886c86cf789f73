"""The OpenAPI document, derived from the same annotations that validate requests."""

from collections.abc import Sequence
from typing import Any, Final

import msgspec

from protocols.http import conditions, problems
from protocols.http.operation import JSON, Operation

Schema = dict[str, Any]

PATHS: Final = ("/v1/openapi.json", "/openapi.json")
_REFERENCE: Final = "#/components/schemas/{name}"
_NAMESPACE: Final = {
    "name": "namespace",
    "in": "query",
    "description": "By default the user's own, or `/`.",
    "schema": {"type": "string"},
}
_CONDITIONS: Final = [
    {"name": name, "in": "header", "description": meaning, "schema": {"type": "string"}}
    for name, meaning in (
        (conditions.IF_MATCH, "The `ETag` of an earlier answer: 412 if the settings have changed."),
        (conditions.IF_NONE_MATCH, "`*`: 412 if it exists."),
    )
]
_LOGINS: Final = {
    "password": {"type": "http", "scheme": "basic"},
    "token": {"type": "http", "scheme": "bearer", "description": "From `POST /v1/tokens`."},
    "signature": {
        "type": "apiKey",
        "in": "header",
        "name": "Authorization",
        "description": "AWS Signature Version 4, with a key from `POST /v1/users/{user}/keys`.",
    },
    "certificate": {"type": "mutualTLS", "description": "Its common name is the user."},
}


def document(operations: Sequence[Operation]) -> Schema:
    results = [each.result for each in operations if each.media_type == JSON]
    bodies = [each.body for each in operations]
    kinds = list(dict.fromkeys(filter(None, [problems.Problem, *bodies, *results])))
    found, components = msgspec.json.schema_components(kinds, ref_template=_REFERENCE)
    schemas = dict(zip(kinds, found, strict=True))
    paths: dict[str, Schema] = {}
    conditional = conditions.resources(operations)
    for operation in operations:
        described = _describe(operation, schemas)
        if operation.path in conditional and operation.method != "GET":
            described["parameters"] += _CONDITIONS
        paths.setdefault(operation.path, {})[operation.method.lower()] = described
    return {
        "openapi": "3.1.0",
        "info": {"title": "Triwire", "version": "1"},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": _LOGINS},
        "security": [{}, *({name: []} for name in _LOGINS)],
    }


def _describe(operation: Operation, schemas: dict[Any, Schema]) -> Schema:
    in_path = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string", "minLength": 1}}
        for name in operation.parameters
    ]
    refusal = _content(problems.MEDIA_TYPE, schemas[problems.Problem])
    responses = {"default": {"description": "Refused.", **refusal}}
    if operation.result is None:
        responses["204"] = {"description": "Done, and durable."}
    else:
        schema = schemas[operation.result] if operation.media_type == JSON else {"type": "string"}
        responses["200"] = {"description": "Done.", **_content(operation.media_type, schema)}
    described = {
        "operationId": operation.handler.__name__,
        "tags": [operation.tag],
        "summary": operation.summary,
        "description": operation.description,
        "parameters": [*in_path, *_in_query(operation.query), _NAMESPACE],
        "responses": responses,
    }
    if operation.body is not None:
        described["requestBody"] = _content(JSON, schemas[operation.body])
    return described


def _in_query(kind: type[Any] | None) -> list[Schema]:
    if kind is None:
        return []
    schema = msgspec.json.schema_components([kind])[1][kind.__name__]
    return [
        {"name": name, "in": "query", "required": name in schema["required"], "schema": each}
        for name, each in schema["properties"].items()
    ]


def _content(media_type: str, schema: Schema) -> Schema:
    return {"content": {media_type: {"schema": schema}}}
