"""SaslHandshake and SaslAuthenticate. A refusal is sent with its reason and ends the connection."""

from __future__ import annotations

from broker.errors import BrokerError, Busy, Unavailable
from protocols.kafka.call import Call
from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused, reason
from protocols.kafka.registry import serves
from protocols.kafka.sasl import MECHANISMS, Step
from protocols.kafka.schemas.login import (
    SASL_AUTHENTICATE,
    SASL_HANDSHAKE,
    SaslAuthenticateRequest,
    SaslAuthenticateResponse,
    SaslHandshakeRequest,
    SaslHandshakeResponse,
)


@serves(SASL_HANDSHAKE, before_login=True)
def handshake(call: Call[SaslHandshakeResponse], request: SaslHandshakeRequest) -> None:
    try:
        call.handler.login.begin(request.mechanism, bare_tokens=call.version == 0)
    except Refused as error:
        call.reply_now(SaslHandshakeResponse(error_code=error.code, mechanisms=list(MECHANISMS)))
        call.hang_up(str(error))
    else:
        call.reply_now(SaslHandshakeResponse(mechanisms=list(MECHANISMS)))


@serves(SASL_AUTHENTICATE, before_login=True)
def authenticate(call: Call[SaslAuthenticateResponse], request: SaslAuthenticateRequest) -> None:
    login, clock = call.handler.login, call.handler.connection.node.clock

    def refuse(error: BrokerError) -> None:
        call.reply_now(
            SaslAuthenticateResponse(error_code=_code(error), error_message=reason(error))
        )
        if isinstance(error, Busy):  # which the core has logged, at a bounded rate
            call.handler.connection.close()
        else:
            call.hang_up(str(error))

    def stepped(step: Step | BrokerError) -> None:
        try:
            if isinstance(step, BrokerError):
                raise step
            if step.user is not None:
                login.settle(step.user, step.expires_at, call.client_id)
        except BrokerError as error:
            refuse(error)
            return
        lifetime = 0 if step.expires_at is None else max(1, step.expires_at - clock.now())
        call.reply_now(
            SaslAuthenticateResponse(auth_bytes=step.reply, session_lifetime_ms=lifetime)
        )

    try:
        login.take(request.auth_bytes, call.guarded(stepped))
    except BrokerError as error:
        refuse(error)


def _code(error: BrokerError) -> Code:
    """Clients give up on SASL_AUTHENTICATION_FAILED, and try again after most other codes."""
    if isinstance(error, Refused):
        return error.code
    if isinstance(error, Unavailable):
        return Code.BROKER_NOT_AVAILABLE
    return Code.SASL_AUTHENTICATION_FAILED
