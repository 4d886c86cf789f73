"""Gives one form to the several that RabbitMQ's releases write, and that it takes from people."""

from collections.abc import Collection
from typing import Any, Final

from broker.arguments import CLASSIC, QUORUM, STREAM

# Erlang writes an empty table as an empty list, and some tables as lists of pairs.
_TABLES: Final = ("arguments", "definition", "limits", "metadata")
_PARAMETERS_THAT_ARE_POLICIES: Final = ("policy", "operator_policy")
VHOST_DETAILS: Final = ("default_queue_type", "description", "tags")
# RabbitMQ may write a queue's type as the name of its Erlang module.
_MODULES: Final = {f"rabbit_{kind}_queue": kind for kind in (CLASSIC, QUORUM, STREAM)}


def tidied(document: Any, sections: Collection[str]) -> Any:
    """The sections of a document. What is still of the wrong type is left for a check to name."""
    if not isinstance(document, dict):
        return document
    tidy = {name: document[name] for name in sections if document.get(name) not in (None, {})}
    for name, records in tidy.items():
        if isinstance(records, list):
            tidy[name] = [_record(each) for each in records if isinstance(each, dict)]
    if all(isinstance(records, list) for records in tidy.values()):
        _unfold_parameters(tidy)
        _unfold_users(tidy)
        _mark_inexact_queues(tidy)
        for vhost in tidy.get("vhosts", ()):
            if isinstance(metadata := vhost.get("metadata", {}), dict):
                given = {name: vhost[name] for name in VHOST_DETAILS if name in vhost}
                vhost["metadata"] = _record(metadata) | given
    return tidy


def _record(record: dict[str, Any]) -> dict[str, Any]:
    tidy = {name: value for name, value in record.items() if value is not None}
    for name in tidy.keys() & _TABLES:
        tidy[name] = _table(tidy[name]) if name == "arguments" else _whole(_table(tidy[name]))
    for name in "type", "default_queue_type":
        if isinstance(tidy.get(name), str):
            tidy[name] = _MODULES.get(tidy[name], tidy[name])
    tags = tidy["tags"].split(",") if isinstance(tidy.get("tags"), str) else tidy.get("tags")
    if isinstance(tags, list) and all(isinstance(tag, str) for tag in tags):
        tidy["tags"] = [tag.strip() for tag in tags if tag.strip()]
    return tidy


def _table(value: Any) -> Any:
    if isinstance(value, list) and all(
        isinstance(pair, list) and len(pair) == 2 and isinstance(pair[0], str) for pair in value
    ):
        return dict(value)
    return value


def _whole(table: Any) -> Any:
    """Some tools write every number with a point, and a limit of 5.0 must not be lost."""
    if not isinstance(table, dict):
        return table
    return {
        name: int(value) if isinstance(value, float) and value.is_integer() else value
        for name, value in table.items()
    }


def _unfold_parameters(document: dict[str, Any]) -> None:
    """Move the policies that are among the parameters to the other policies."""
    others = []
    for parameter in document.get("parameters", ()):
        value = parameter["value"] = _whole(_table(parameter.get("value")))
        if parameter.get("component") in _PARAMETERS_THAT_ARE_POLICIES and isinstance(value, dict):
            operator = parameter["component"] == "operator_policy"
            named = {name: parameter.get(name) for name in ("name", "vhost")}
            policy = _record(value | named | {"operator": operator})
            document.setdefault("policies", []).append(policy)
        else:
            others.append(parameter)
    if "parameters" in document:
        document["parameters"] = others


def _unfold_users(document: dict[str, Any]) -> None:
    """Give each user tags, and move the permissions that a user's own record holds."""
    for user in document.get("users", ()):
        was_admin = user.pop("administrator", False) in (True, "true")
        user.setdefault("tags", ["administrator"] if was_admin else [])
        own = user.pop("permissions", None)
        for vhost, rights in own.items() if isinstance(own, dict) else ():
            if isinstance(rights, dict):
                permission = _record(rights) | {"user": user.get("name"), "vhost": vhost}
                document.setdefault("permissions", []).insert(0, permission)


def _mark_inexact_queues(document: dict[str, Any]) -> None:
    """Only Triwire writes quotas, and its first release did not say which queues are exact."""
    ours = {str(each.get("name")) for each in document.get("vhosts", ()) if "quotas" in each}
    for queue in document.get("queues", ()):
        if str(queue.get("vhost", "/")) in ours:
            queue.setdefault("exact", False)
