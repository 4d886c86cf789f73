"""Logging in with paho-mqtt: by password, and by client certificate over TLS."""

import ssl

import pytest
import trustme
from paho.mqtt.client import MQTTv5, MQTTv311

CONFIG = """
[users.sensor-1]
password = "Secret-123"
read = ["own/>"]
write = ["own/>"]

[listeners.secure]
protocol = "mqtt"
port = 0
tls_cert_file = "{directory}/server.pem"
tls_key_file = "{directory}/server.pem"
tls_client_ca_file = "{directory}/ca.pem"
"""


@pytest.fixture
def authority():
    return trustme.CA()


@pytest.fixture
def broker(launch, authority, tmp_path):
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    issued = authority.issue_cert("127.0.0.1")
    issued.private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    return launch(config=CONFIG.format(directory=tmp_path))


def assert_is_the_sensor(client):
    assert client.subscribe("other/#").is_failure
    client.subscribe("own/#")
    client.publish("own/reading", "21")
    assert client.receive().payload == b"21"


def test_a_password_decides_who_a_client_is(broker, new_paho):
    for protocol in (MQTTv311, MQTTv5):
        stranger, guesser, sensor = (new_paho("c", protocol) for _ in range(3))
        guesser.client.username_pw_set("sensor-1", "Guess-123")
        sensor.client.username_pw_set("sensor-1", "Secret-123")
        address = broker.mqtt_host, broker.mqtt_port
        assert stranger.connect(*address).reason == "Not authorized"
        assert guesser.connect(*address).reason == "Bad user name or password"
        assert_is_the_sensor(sensor.connect(*address))
        sensor.close()


def test_a_certificates_common_name_decides_who_a_client_is(broker, authority, new_paho):
    def holder_of(common_name):
        context, client = ssl.create_default_context(), new_paho()
        authority.configure_trust(context)
        authority.issue_cert("device.test", common_name=common_name).configure_cert(context)
        client.client.tls_set_context(context)
        return client.connect(*broker.listeners["secure"])

    assert_is_the_sensor(holder_of("sensor-1"))
    assert holder_of("sensor-2").reason == "Not authorized"
