"""The settings of the MQTT adapter."""

from __future__ import annotations

from dataclasses import dataclass

from broker.setting import KB, MB, SECOND, Unit, setting


@dataclass(frozen=True)
class MqttSettings:
    mqtt_max_message_size: int = setting(
        16 * MB, "The largest MQTT payload.", unit=Unit.BYTES, least=1, most=255 * MB
    )
    mqtt_max_connect_size: int = setting(
        256 * KB,
        "The largest MQTT packet before login: a CONNECT with its will.",
        unit=Unit.BYTES,
        least=64,
    )
    mqtt_max_inflight: int = setting(
        1000,
        "Unacknowledged QoS 1 and 2 messages sent to one MQTT client. Version 5 may ask for fewer.",
        least=1,
        most=65535,
    )
    mqtt_receive_maximum: int = setting(
        65535,
        "Unfinished QoS 1 and 2 publishes accepted from one MQTT client.",
        least=1,
        most=65535,
    )
    mqtt_max_topic_aliases: int = setting(
        64, "Topic aliases in each direction of an MQTT 5 connection.", most=65535
    )
    mqtt_max_keepalive: int = setting(
        0,
        "The longest keep-alive, in seconds, that an MQTT 5 client is granted. 0 is no limit.",
        most=65535,
    )
    mqtt_sys_interval: int = setting(
        10 * SECOND,
        "How often the `$SYS/broker/` figures are published. 0 is never.",
        unit=Unit.MILLISECONDS,
    )
