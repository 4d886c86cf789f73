"""The production set-up in docs/security.md, run as it is written but on loopback."""

import re
from pathlib import Path

import pika
import pytest
from kafka import KafkaConsumer
from paho.mqtt import publish

from compat.launched import Launched
from compat.test_listeners import Authority, amqp_over_tls
from tests.http.rest import PASSWORD, Rest, basic

PAGE = Path(__file__).parents[2] / "docs" / "security.md"


@pytest.mark.extended
def test_a_tills_message_reaches_the_shop_over_tls(tmp_path, request):
    config = re.findall(r"```toml\n(.*?)```", PAGE.read_text(), re.DOTALL)[-1]
    authority, python = Authority(tmp_path), request.config.getoption("server_python")
    (tmp_path / "shop.password").write_text(f"{PASSWORD}\n")
    flags = ["--host=127.0.0.1", "--advertised-host=127.0.0.1"]
    secrets = {"TRIWIRE_SECRET_KEY": "known only here", "TRIWIRE_ADMIN_PASSWORD": PASSWORD}

    with Launched(tmp_path, flags, config, secrets, python) as server:
        tls = authority.client()
        rest = Rest(server.http_url, basic("shop"), tls)
        rest.put("/v1/topics/shop.sales", subscriptions=["shop/till/*"])
        rest.put("/v1/queues/shop.receipts", subscriptions=["shop/till/*"])
        mqtt = {"hostname": server.mqtt_host, "port": server.mqtt_port, "qos": 1}

        publish.single("shop/till/7", b"sold", tls=authority.client("till-7"), **mqtt)

        login = {"virtual_host": "retail", "credentials": pika.PlainCredentials("shop", PASSWORD)}
        with amqp_over_tls(server.listeners["amqp"], tls, **login) as connection:
            assert connection.channel().basic_get("shop.receipts")[2] == b"sold"
        consumer = KafkaConsumer(
            "shop.sales",
            bootstrap_servers=server.kafka,
            security_protocol="SASL_SSL",
            ssl_context=tls,
            sasl_mechanism="SCRAM-SHA-512",
            sasl_plain_username="shop",
            sasl_plain_password=PASSWORD,
            auto_offset_reset="earliest",
        )
        assert next(consumer).value == b"sold"
        consumer.close()
        with pytest.raises(ConnectionError):
            Rest(server.http_url, basic("admin")).get("/v1/whoami")
