"""Stock clients logged in to the broker that writes, or reads, the stored directory."""

import base64
import json
import urllib.request

import pika
from paho.mqtt.client import MQTTv5

from compat.mqtt.paho_client import Paho

PASSWORD = "Format-one-1"
FLAGS = ("--admin-password", PASSWORD)


def rest(server, method, path, body=None, user="admin"):
    login = base64.b64encode(f"{user}:{PASSWORD}".encode()).decode()
    request = urllib.request.Request(
        f"{server.http_url}/v1/{path}",
        None if body is None else json.dumps(body).encode(),
        {"Authorization": f"Basic {login}", "Content-Type": "application/json"},
        method=method,
    )
    with urllib.request.urlopen(request, timeout=30) as response:
        return json.loads(response.read() or "null")


def amqp(server):
    login = pika.PlainCredentials("admin", PASSWORD)
    parameters = pika.ConnectionParameters("127.0.0.1", server.amqp_port, "/", login)
    channel = pika.BlockingConnection(parameters).channel()
    channel.confirm_delivery()
    return channel


def mqtt(client_id="", protocol=MQTTv5, **options):
    """Not yet connected."""
    paho = Paho(client_id, protocol, reconnect_on_failure=False, **options)
    paho.client.username_pw_set("admin", PASSWORD)
    return paho


def kafka(server, **config):
    return {
        "bootstrap.servers": server.kafka,
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": "SCRAM-SHA-256",
        "sasl.username": "admin",
        "sasl.password": PASSWORD,
        "log_level": 0,
    } | {name.replace("_", "."): value for name, value in config.items()}
