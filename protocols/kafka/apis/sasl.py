"""SaslHandshake and SaslAuthenticate. A refusal is sent with its reason and ends the connection."""

from __future__ import annotations

from broker.errors import BrokerError, LoginFailed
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
        call.connection.login.begin(request.mechanism, bare_tokens=call.version == 0)
    except Refused as error:
        call.reply_now(SaslHandshakeResponse(error_code=error.code, mechanisms=list(MECHANISMS)))
        call.hang_up(str(error))
    else:
        call.reply_now(SaslHandshakeResponse(mechanisms=list(MECHANISMS)))


@serves(SASL_AUTHENTICATE, before_login=True)
def authenticate(call: Call[SaslAuthenticateResponse], request: SaslAuthenticateRequest) -> None:
    login, clock = call.connection.login, call.connection.link.node.clock

    def refuse(error: BrokerError) -> None:
        # Clients give up on this code, and would retry after most others.
        code = error.code if isinstance(error, Refused) else Code.SASL_AUTHENTICATION_FAILED
        call.reply_now(SaslAuthenticateResponse(error_code=code, error_message=reason(error)))
        call.hang_up(str(error))

    def stepped(step: Step | LoginFailed) -> None:
        try:
            if isinstance(step, LoginFailed):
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
