"""Which function handles each method that a client may send on a channel.

basic.publish and basic.ack are not here: the channel reads those by hand.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Final

from broker.delivery import AckType
from protocols.amqp import exchanges, queues, transaction
from protocols.amqp.codec import methods as m
from protocols.amqp.codec.engine import Method
from protocols.amqp.errors import Code, Refusal, precondition

if TYPE_CHECKING:
    from protocols.amqp.channel import Channel


def _open_again(channel: Channel, method: m.ChannelOpen) -> None:
    raise Refusal(Code.CHANNEL_ERROR, "second 'channel.open' seen")


def _select_confirms(channel: Channel, method: m.ConfirmSelect) -> None:
    if channel.transaction is not None:
        raise precondition("cannot switch from tx to confirm mode")
    channel.publisher.select_confirms()
    channel.answer(m.ConfirmSelectOk())


def _nack(channel: Channel, method: m.BasicNack | m.BasicReject) -> None:
    multiple = isinstance(method, m.BasicNack) and method.multiple
    ack_type = AckType.RETRY if method.requeue else AckType.REJECT
    channel.deliveries.settle(method.delivery_tag, multiple, ack_type)


def _recover(channel: Channel, method: m.BasicRecover | m.BasicRecoverAsync) -> None:
    if not method.requeue:
        raise Refusal(Code.NOT_IMPLEMENTED, "requeue=false")
    channel.deliveries.give_back()
    if isinstance(method, m.BasicRecover):
        channel.answer(m.BasicRecoverOk())


HANDLERS: Final[dict[type[Method], Callable[[Channel, Any], None]]] = {
    m.ChannelOpen: _open_again,
    m.ChannelFlow: lambda channel, method: channel.consumers.flow(method),
    m.ChannelClose: lambda channel, _: channel.close(),
    m.AccessRequest: lambda channel, _: channel.answer(m.AccessRequestOk()),
    m.ExchangeDeclare: exchanges.declare,
    m.ExchangeDelete: exchanges.delete,
    m.ExchangeBind: exchanges.bind_exchange,
    m.ExchangeUnbind: exchanges.unbind_exchange,
    m.QueueDeclare: queues.declare,
    m.QueueBind: exchanges.bind_queue,
    m.QueueUnbind: exchanges.unbind_queue,
    m.QueuePurge: queues.purge,
    m.QueueDelete: queues.delete,
    m.BasicQos: lambda channel, method: channel.consumers.qos(method),
    m.BasicConsume: lambda channel, method: channel.consumers.consume(method),
    m.BasicCancel: lambda channel, method: channel.consumers.cancel(method),
    m.BasicGet: lambda channel, method: channel.consumers.get(method),
    m.BasicReject: _nack,
    m.BasicNack: _nack,
    m.BasicRecover: _recover,
    m.BasicRecoverAsync: _recover,
    m.ConfirmSelect: _select_confirms,
    m.TxSelect: transaction.select,
    m.TxCommit: transaction.commit,
    m.TxRollback: transaction.roll_back,
}
