"""The names of the protocols on which messages are published and read."""

from typing import Final

KAFKA: Final = "kafka"
AMQP: Final = "amqp"
MQTT: Final = "mqtt"
HTTP: Final = "http"
PROTOCOLS: Final = (KAFKA, AMQP, MQTT, HTTP)
