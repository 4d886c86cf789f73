"""connection.update-secret, with which a client replaces its token before that expires."""

from __future__ import annotations

from typing import TYPE_CHECKING

from broker.access import Identity
from broker.errors import BrokerError
from protocols.amqp.codec import methods as m
from protocols.amqp.errors import Code, Refusal

if TYPE_CHECKING:
    from protocols.amqp.handler import AmqpHandler


def update_secret(handler: AmqpHandler, secret: bytes) -> None:
    connection = handler.connection
    logins = connection.node.logins

    def checked(outcome: Identity | BrokerError) -> None:
        if not handler.proceed():
            return
        try:
            if isinstance(outcome, BrokerError):
                raise outcome
            connection.renew(outcome)
        except BrokerError as error:
            handler.fail(Refusal(Code.NOT_ALLOWED, f"New secret was refused: {error}"))
        else:
            handler.send(m.ConnectionUpdateSecretOk())

    if connection.expires_at is None and not logins.is_token(secret):
        handler.send(m.ConnectionUpdateSecretOk())  # its login does not expire, so lasts as asked
    else:
        handler.suspend()
        connection.attempt = logins.token(connection.origin, secret, checked)
