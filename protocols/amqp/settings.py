"""The settings and stated limits of the AMQP adapter."""

from dataclasses import dataclass

from broker.settings import KB, MB, SECOND, Unit, setting


@dataclass(frozen=True)
class AmqpSettings:
    amqp_heartbeat_ms: int = setting(
        60 * SECOND,
        "The heartbeat interval offered to AMQP clients, in whole seconds. 0 is none.",
        unit=Unit.MILLISECONDS,
        most=65535 * SECOND,
    )
    amqp_max_frame_bytes: int = setting(
        128 * KB,
        "The largest AMQP frame after login. A message's properties must fit in one.",
        unit=Unit.BYTES,
        least=4 * KB,
        most=128 * MB,
    )
    amqp_max_channels: int = setting(2047, "Channels of one AMQP connection.", least=1, most=65535)
    amqp_max_consumers: int = setting(10_000, "Consumers on one AMQP channel.", least=1)
    amqp_max_table_depth: int = setting(
        32, "Levels of tables and arrays in AMQP headers and arguments.", least=4, most=100
    )
    amqp_max_pending_bytes: int = setting(
        256 * MB,
        "What one AMQP connection may hold in open transactions and half-sent messages.",
        unit=Unit.BYTES,
        least=1,
    )
