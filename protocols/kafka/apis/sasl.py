"""SaslHandshake and SaslAuthenticate. A refusal is sent with its reason and ends the connection."""

from broker.errors import BrokerError, Busy, Unavailable
from protocols.kafka.call import Call
from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused, reason
from protocols.kafka.registry import serves
from protocols.kafka.sasl import MECHANISMS, Step
from protocols.kafka.schemas import login as wire


@serves(wire.SASL_HANDSHAKE, before_login=True)
def handshake(call: Call[wire.SaslHandshakeResponse], request: wire.SaslHandshakeRequest) -> None:
    try:
        call.handler.login.begin(request.mechanism, bare_tokens=call.version == 0)
    except Refused as error:
        call.reply_now(
            wire.SaslHandshakeResponse(error_code=error.code, mechanisms=list(MECHANISMS))
        )
        call.hang_up(str(error))
    else:
        call.reply_now(wire.SaslHandshakeResponse(mechanisms=list(MECHANISMS)))


@serves(wire.SASL_AUTHENTICATE, before_login=True)
def authenticate(
    call: Call[wire.SaslAuthenticateResponse], request: wire.SaslAuthenticateRequest
) -> None:
    login, connection = call.handler.login, call.handler.connection
    clock = connection.clock  # `connection.now` stands still while a login waits

    def refuse(error: BrokerError) -> None:
        call.reply_now(
            wire.SaslAuthenticateResponse(error_code=_code(error), error_message=reason(error))
        )
        if isinstance(error, Busy):  # which the core has logged, at a bounded rate
            connection.close()
        else:
            call.hang_up(str(error))

    def on_step(step: Step | BrokerError) -> None:
        try:
            if isinstance(step, BrokerError):
                raise step
            if step.identity is not None:
                login.complete(step.identity, call.client_id)
        except BrokerError as error:
            refuse(error)
            return
        expires_at = None if step.identity is None else step.identity.expires_at
        lifetime = 0 if expires_at is None else max(1, expires_at - clock.now())
        call.reply_now(
            wire.SaslAuthenticateResponse(auth_bytes=step.reply, session_lifetime_ms=lifetime)
        )

    try:
        login.step(request.auth_bytes, call.guarded(on_step))
    except BrokerError as error:
        refuse(error)


def _code(error: BrokerError) -> Code:
    """Clients give up on SASL_AUTHENTICATION_FAILED, and try again after most other codes."""
    if isinstance(error, Refused):
        return error.code
    if isinstance(error, Unavailable):
        return Code.BROKER_NOT_AVAILABLE
    return Code.SASL_AUTHENTICATION_FAILED
