"""The settings of the server process and of a listener, and the list of all other settings."""

from dataclasses import dataclass
from typing import Final

from broker.settings import CoreSettings, Unit, setting
from broker.store import ObjectSettings, StoreSettings
from protocols.amqp.settings import AmqpSettings
from protocols.http.settings import HttpSettings
from protocols.kafka.settings import KafkaSettings
from protocols.mqtt.settings import MqttSettings
from triwire._process import PROTOCOLS
from triwire._server.keys import keys_of

LAST_PORT: Final = 65535


@dataclass(frozen=True)
class ServerSettings:
    data_dir: str = setting("triwire-data", "Where messages and definitions are kept.")
    memory: bool = setting(False, "Keep everything in memory, and lose it on exit.")
    store: str = setting("", "The postgresql:// URL of a cluster to be a node of.", secret=True)
    node_name: str = setting("", "This node's name in a cluster. By default, host:AMQP port.")
    link_host: str = setting(
        "", "The address that other nodes relay to. By default, the one facing the database."
    )
    link_port: int = setting(0, "The port that they relay to. 0 takes a free one.", most=LAST_PORT)
    lease_ms: int = setting(
        5000, "How long a silent node keeps its namespaces.", unit=Unit.MILLISECONDS, least=500
    )
    host: str = setting("127.0.0.1", "The address to listen on.")
    advertised_host: str = setting(
        "", "The name that Kafka clients are told to use. By default, the address they came to."
    )
    advertised_port: int = setting(
        0, "The port that clients of `kafka_port` are told, if it is mapped.", most=LAST_PORT
    )
    kafka_port: int = setting(9092, "The Kafka port. 0 takes a free one.", most=LAST_PORT)
    amqp_port: int = setting(5672, "The AMQP port. 0 takes a free one.", most=LAST_PORT)
    mqtt_port: int = setting(1883, "The MQTT port. 0 takes a free one.", most=LAST_PORT)
    http_port: int = setting(15672, "The HTTP port. 0 takes a free one.", most=LAST_PORT)
    health_socket_file: str = setting(
        "", "A Unix socket that also answers the health probes, for `triwire health`."
    )
    allow_anonymous: bool = setting(False, "Listen beyond loopback although no user is defined.")
    admin_user: str = setting("admin", "The name of the first admin.")
    admin_password: str = setting(
        "", "Create the first admin with this password, if that user is missing.", secret=True
    )
    definitions: str = setting(
        "", "A RabbitMQ definitions file, or a directory of them, to import at each start."
    )
    read_coalescing_us: int = setting(
        500,
        "While small messages stream in, the broker sleeps this many microseconds between turns, "
        "to serve many at once. That saves CPU, and adds as much latency. 0 turns it off.",
        most=10_000,
    )
    testing: bool = setting(
        False, "Serve the test kit, whose routes move time, inject faults and erase all data."
    )
    testing_key: str = setting(
        "", "A bearer token that opens the test kit's routes, whatever users exist.", secret=True
    )
    log_level: str = setting(
        "info", "The least severe events to log.", choices=("debug", "info", "warning", "error")
    )
    log_format: str = setting("text", "How log lines are written.", choices=("text", "json"))


@dataclass(frozen=True)
class ListenerSettings:
    protocol: str = setting("", "What it speaks.", choices=PROTOCOLS)
    enabled: bool = setting(True, "Whether it listens at all.")
    host: str = setting("", "The address to listen on. By default, the server's `host`.")
    port: int = setting(0, "The port. 0 takes a free one.", most=LAST_PORT)
    advertised_host: str = setting(
        "", "The name that Kafka clients are told. By default, the server's `advertised_host`."
    )
    advertised_port: int = setting(
        0, "The port that Kafka clients are told. 0 is the port they came to.", most=LAST_PORT
    )
    allowed_cidrs: tuple[str, ...] = setting((), "The address ranges let in. By default, all.")
    require_login: bool = setting(False, "Ask for a login even while no user is defined.")
    anonymous_user: str = setting("", "The user that a client with no credentials acts as.")
    tls_cert_file: str = setting("", "The certificate chain, in PEM. Giving it turns TLS on.")
    tls_key_file: str = setting("", "The private key, in PEM, unless it is in `tls_cert_file`.")
    tls_client_ca_file: str = setting(
        "", "Authorities whose client certificates log in, as the user in the common name."
    )
    tls_require_client_cert: bool = setting(False, "Refuse a client that shows no certificate.")
    certificate_role: str = setting(
        "", "The role of every client certificate that it trusts. No user need be stored."
    )
    proxy_protocol: tuple[str, ...] = setting(
        (), "The address ranges of load balancers, which must send a PROXY header, version 1 or 2."
    )


SECTIONS: Final = {
    "Server": ServerSettings,
    "Core": CoreSettings,
    "Storage": StoreSettings,
    "Object storage": ObjectSettings,
    "Kafka": KafkaSettings,
    "AMQP": AmqpSettings,
    "MQTT": MqttSettings,
    "HTTP": HttpSettings,
}
KEYS: Final = keys_of(*SECTIONS.values())
LISTENER_KEYS: Final = keys_of(ListenerSettings)
