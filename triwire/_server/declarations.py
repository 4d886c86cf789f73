"""Brings a node into line with what the config file declares. It never deletes anything."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Final

import msgspec

from broker.access.user import User
from broker.access.users import UserDefinition
from broker.errors import BrokerError
from broker.node import Node
from broker.quotas import Limits
from triwire._server.config import Config
from triwire._server.config_file import Table, read_text
from triwire._server.keys import SetupError

OPERATOR: Final = User("(config)", admin=True)  # as the audit log names it

Done = Callable[[BrokerError | None], None]


class Credentials(msgspec.Struct, frozen=True):
    password: str | None = None
    password_file: str | None = None


async def declare(config: Config, node: Node) -> None:
    for name, table in config.file.named("namespaces").items():
        with _blaming(table.place):
            node.put_namespace(OPERATOR, name, table.struct(Limits, ("queues", "topics")))
    await _declare_users(config, node)
    with _blaming(config.file.place):
        await _durably(node.after_catalogue)


async def _declare_users(config: Config, node: Node) -> None:
    for name, table in config.file.named("users").items():
        definition = table.struct(UserDefinition, Credentials.__struct_fields__)
        await _put_user(node, table.place, name, definition, _password(table))
    admin, password = config.server.admin_user, config.server.admin_password
    if password and admin not in node.users.accounts:
        await _put_user(node, "admin_password", admin, UserDefinition(admin=True), password)
    for name, listener in config.listeners.items():
        if listener.anonymous_user and listener.anonymous_user not in node.users.accounts:
            unknown = listener.anonymous_user
            raise SetupError(f"[listeners.{name}] anonymous_user: there is no user {unknown!r}")


async def _put_user(
    node: Node, place: str, name: str, definition: UserDefinition, password: str | None
) -> None:
    with _blaming(place):
        await _durably(lambda done: node.users.put(OPERATOR, name, definition, password, done))


def _password(table: Table) -> str | None:
    given = table.struct(Credentials, UserDefinition.__struct_fields__)
    if given.password_file is None:
        return given.password
    if given.password is not None:
        raise SetupError(f"{table.place}: give password or password_file, not both")
    return read_text(table.beside(given.password_file)).rstrip("\n")


async def _durably(change: Callable[[Done], None]) -> None:
    outcome: asyncio.Future[BrokerError | None] = asyncio.Future()
    change(outcome.set_result)
    if error := await outcome:
        raise error


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except BrokerError as error:
        raise SetupError(f"{place}: {error}") from None
