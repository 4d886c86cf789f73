"""A producer that waits for no answer may end its TLS session right behind its last request."""

import socket
import ssl
from contextlib import suppress

import kafka
import pytest
import trustme

from compat.kafka.admin import new_topic
from compat.kafka.wire import Wire
from compat.launched import Launched
from compat.waiting import eventually
from protocols.kafka.schemas.produce import PRODUCE, PartitionData, ProduceRequest, TopicData
from protocols.kafka.schemas.topics import CREATE_TOPICS, CreateTopicsRequest
from tests.kafka.batches import batch

pytestmark = pytest.mark.own

CONFIG = """
[listeners.tls]
protocol = "kafka"
port = 0
tls_cert_file = "{directory}/server.pem"
"""


@pytest.mark.parametrize("count", [3, 4000])  # within one read, and not
@pytest.mark.parametrize("says_goodbye", [True, False])
def test_every_request_with_acks_0_is_served(request, tmp_path, says_goodbye, count):
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(context)
    issued = authority.issue_cert("127.0.0.1")
    issued.private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    config, python = CONFIG.format(directory=tmp_path), request.config.getoption("server_python")
    topic = TopicData(name="t", partition_data=[PartitionData(index=0, records=batch(b"x"))])
    produce = ProduceRequest(acks=0, timeout_ms=0, topic_data=[topic])

    with Launched(tmp_path, (), config, python=python) as broker, Wire(broker.kafka) as wire:
        wire.call(CREATE_TOPICS, CreateTopicsRequest(topics=[new_topic("t")], timeout_ms=0))
        broker.restart()  # so that the first request also waits for the handlers to load
        plain = socket.create_connection(broker.listeners["tls"], 60)
        with context.wrap_socket(plain, server_hostname="127.0.0.1") as secure:
            secure.sendall(wire.frame(PRODUCE, produce, 9, answered=False) * count)
            with suppress(OSError):
                if says_goodbye:
                    secure.unwrap()
                else:
                    secure.shutdown(socket.SHUT_WR)
                    while secure.recv(4096):
                        pass

        consumer = kafka.KafkaConsumer(bootstrap_servers=broker.kafka)
        place = kafka.TopicPartition("t", 0)
        try:
            eventually(lambda: consumer.end_offsets([place])[place] == count)
        finally:
            consumer.close()
