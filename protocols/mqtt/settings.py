"""The settings of the MQTT adapter."""

from __future__ import annotations

from dataclasses import dataclass

from broker.settings import KB, MB, SECOND, Unit, setting


@dataclass(frozen=True)
class MqttSettings:
    mqtt_max_header_bytes: int = setting(
        512 * KB,
        "The largest MQTT packet apart from its payload: topic, properties, filters.",
        unit=Unit.BYTES,
        least=KB,
        most=16 * MB,
    )
    mqtt_max_inflight: int = setting(
        1000,
        "Unacknowledged QoS 1 and 2 messages sent to one MQTT client. Version 5 may ask for fewer.",
        least=1,
        most=32767,  # so that a resumed session's old ids and a full window of new ones both fit
    )
    mqtt_max_queued_messages: int = setting(
        1_000_000, "Messages waiting for an MQTT session, before the oldest is dropped.", least=1
    )
    mqtt_max_queued_bytes: int = setting(
        256 * MB,
        "Payload waiting for an MQTT session, before the oldest is dropped.",
        unit=Unit.BYTES,
        least=1,
    )
    mqtt_max_session_expiry_ms: int = setting(
        0,
        "The longest that an MQTT session lasts without a connection. 0 is no limit.",
        unit=Unit.MILLISECONDS,
    )
    mqtt_receive_maximum: int = setting(
        65535, "Unreleased QoS 2 publishes accepted from an MQTT 5 client.", least=1, most=65535
    )
    mqtt_max_topic_aliases: int = setting(
        64, "Topic aliases in each direction of an MQTT 5 connection.", most=65535
    )
    mqtt_max_keepalive: int = setting(
        0,
        "The longest keep-alive, in seconds, that an MQTT 5 client is granted. 0 is no limit.",
        most=65535,
    )
    mqtt_sys_interval_ms: int = setting(
        10 * SECOND,
        "How often the `$SYS/broker/` statistics are published. 0 is never.",
        unit=Unit.MILLISECONDS,
    )
