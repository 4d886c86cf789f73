"""The table of methods: AMQP 0-9-1's and RabbitMQ's extensions, with their fields in wire order."""

from msgspec import field

from protocols.amqp.codec.engine import Long, LongLong, Method, Octet, Short
from protocols.amqp.codec.tables import Table


class ConnectionStart(Method):
    ID = (10, 10)
    version_major: Octet = 0
    version_minor: Octet = 9
    server_properties: Table = field(default_factory=dict)
    mechanisms: bytes = b""
    locales: bytes = b"en_US"


class ConnectionStartOk(Method):
    ID = (10, 11)
    client_properties: Table = field(default_factory=dict)
    mechanism: str = ""
    response: bytes = b""
    locale: str = "en_US"


class ConnectionSecure(Method):
    ID = (10, 20)
    challenge: bytes = b""


class ConnectionSecureOk(Method):
    ID = (10, 21)
    response: bytes = b""


class ConnectionTune(Method):
    ID = (10, 30)
    channel_max: Short = 0
    frame_max: Long = 0
    heartbeat: Short = 0


class ConnectionTuneOk(Method):
    ID = (10, 31)
    channel_max: Short = 0
    frame_max: Long = 0
    heartbeat: Short = 0


class ConnectionOpen(Method):
    ID = (10, 40)
    virtual_host: str = ""
    capabilities: str = ""
    insist: bool = False


class ConnectionOpenOk(Method):
    ID = (10, 41)
    known_hosts: str = ""


class ConnectionClose(Method):
    ID = (10, 50)
    reply_code: Short = 0
    reply_text: str = ""
    class_id: Short = 0
    method_id: Short = 0


class ConnectionCloseOk(Method):
    ID = (10, 51)


class ConnectionBlocked(Method):
    ID = (10, 60)
    reason: str = ""


class ConnectionUnblocked(Method):
    ID = (10, 61)


class ConnectionUpdateSecret(Method):
    ID = (10, 70)
    new_secret: bytes = b""
    reason: str = ""


class ConnectionUpdateSecretOk(Method):
    ID = (10, 71)


class ChannelOpen(Method):
    ID = (20, 10)
    out_of_band: str = ""


class ChannelOpenOk(Method):
    ID = (20, 11)
    channel_id: bytes = b""


class ChannelFlow(Method):
    ID = (20, 20)
    active: bool = False


class ChannelFlowOk(Method):
    ID = (20, 21)
    active: bool = False


class ChannelClose(Method):
    ID = (20, 40)
    reply_code: Short = 0
    reply_text: str = ""
    class_id: Short = 0
    method_id: Short = 0


class ChannelCloseOk(Method):
    ID = (20, 41)


class AccessRequest(Method):
    ID = (30, 10)
    realm: str = ""
    exclusive: bool = False
    passive: bool = False
    active: bool = False
    write: bool = False
    read: bool = False


class AccessRequestOk(Method):
    ID = (30, 11)
    ticket: Short = 1


class ExchangeDeclare(Method):
    ID = (40, 10)
    ticket: Short = 0
    exchange: str = ""
    type: str = "direct"
    passive: bool = False
    durable: bool = False
    auto_delete: bool = False
    internal: bool = False
    nowait: bool = False
    arguments: Table = field(default_factory=dict)


class ExchangeDeclareOk(Method):
    ID = (40, 11)


class ExchangeDelete(Method):
    ID = (40, 20)
    ticket: Short = 0
    exchange: str = ""
    if_unused: bool = False
    nowait: bool = False


class ExchangeDeleteOk(Method):
    ID = (40, 21)


class ExchangeBind(Method):
    ID = (40, 30)
    ticket: Short = 0
    destination: str = ""
    source: str = ""
    routing_key: str = ""
    nowait: bool = False
    arguments: Table = field(default_factory=dict)


class ExchangeBindOk(Method):
    ID = (40, 31)


class ExchangeUnbind(Method):
    ID = (40, 40)
    ticket: Short = 0
    destination: str = ""
    source: str = ""
    routing_key: str = ""
    nowait: bool = False
    arguments: Table = field(default_factory=dict)


class ExchangeUnbindOk(Method):
    ID = (40, 51)


class QueueDeclare(Method):
    ID = (50, 10)
    ticket: Short = 0
    queue: str = ""
    passive: bool = False
    durable: bool = False
    exclusive: bool = False
    auto_delete: bool = False
    nowait: bool = False
    arguments: Table = field(default_factory=dict)


class QueueDeclareOk(Method):
    ID = (50, 11)
    queue: str = ""
    message_count: Long = 0
    consumer_count: Long = 0


class QueueBind(Method):
    ID = (50, 20)
    ticket: Short = 0
    queue: str = ""
    exchange: str = ""
    routing_key: str = ""
    nowait: bool = False
    arguments: Table = field(default_factory=dict)


class QueueBindOk(Method):
    ID = (50, 21)


class QueuePurge(Method):
    ID = (50, 30)
    ticket: Short = 0
    queue: str = ""
    nowait: bool = False


class QueuePurgeOk(Method):
    ID = (50, 31)
    message_count: Long = 0


class QueueDelete(Method):
    ID = (50, 40)
    ticket: Short = 0
    queue: str = ""
    if_unused: bool = False
    if_empty: bool = False
    nowait: bool = False


class QueueDeleteOk(Method):
    ID = (50, 41)
    message_count: Long = 0


class QueueUnbind(Method):
    ID = (50, 50)
    ticket: Short = 0
    queue: str = ""
    exchange: str = ""
    routing_key: str = ""
    arguments: Table = field(default_factory=dict)


class QueueUnbindOk(Method):
    ID = (50, 51)


class BasicQos(Method):
    ID = (60, 10)
    prefetch_size: Long = 0
    prefetch_count: Short = 0
    whole_channel: bool = False  # "global" in the specification


class BasicQosOk(Method):
    ID = (60, 11)


class BasicConsume(Method):
    ID = (60, 20)
    ticket: Short = 0
    queue: str = ""
    consumer_tag: str = ""
    no_local: bool = False
    no_ack: bool = False
    exclusive: bool = False
    nowait: bool = False
    arguments: Table = field(default_factory=dict)


class BasicConsumeOk(Method):
    ID = (60, 21)
    consumer_tag: str = ""


class BasicCancel(Method):
    ID = (60, 30)
    consumer_tag: str = ""
    nowait: bool = False


class BasicCancelOk(Method):
    ID = (60, 31)
    consumer_tag: str = ""


class BasicPublish(Method):
    ID = (60, 40)
    ticket: Short = 0
    exchange: str = ""
    routing_key: str = ""
    mandatory: bool = False
    immediate: bool = False


class BasicReturn(Method):
    ID = (60, 50)
    reply_code: Short = 0
    reply_text: str = ""
    exchange: str = ""
    routing_key: str = ""


class BasicDeliver(Method):
    ID = (60, 60)
    consumer_tag: str = ""
    delivery_tag: LongLong = 0
    redelivered: bool = False
    exchange: str = ""
    routing_key: str = ""


class BasicGet(Method):
    ID = (60, 70)
    ticket: Short = 0
    queue: str = ""
    no_ack: bool = False


class BasicGetOk(Method):
    ID = (60, 71)
    delivery_tag: LongLong = 0
    redelivered: bool = False
    exchange: str = ""
    routing_key: str = ""
    message_count: Long = 0


class BasicGetEmpty(Method):
    ID = (60, 72)
    cluster_id: str = ""


class BasicAck(Method):
    ID = (60, 80)
    delivery_tag: LongLong = 0
    multiple: bool = False


class BasicReject(Method):
    ID = (60, 90)
    delivery_tag: LongLong = 0
    requeue: bool = False


class BasicRecoverAsync(Method):
    ID = (60, 100)
    requeue: bool = False


class BasicRecover(Method):
    ID = (60, 110)
    requeue: bool = False


class BasicRecoverOk(Method):
    ID = (60, 111)


class BasicNack(Method):
    ID = (60, 120)
    delivery_tag: LongLong = 0
    multiple: bool = False
    requeue: bool = False


class ConfirmSelect(Method):
    ID = (85, 10)
    nowait: bool = False


class ConfirmSelectOk(Method):
    ID = (85, 11)


class TxSelect(Method):
    ID = (90, 10)


class TxSelectOk(Method):
    ID = (90, 11)


class TxCommit(Method):
    ID = (90, 20)


class TxCommitOk(Method):
    ID = (90, 21)


class TxRollback(Method):
    ID = (90, 30)


class TxRollbackOk(Method):
    ID = (90, 31)
