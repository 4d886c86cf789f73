"""A group or transactional id that is nobody's goes to its first user, and stays theirs."""

import pytest

from compat.kafka.wire import Wire
from compat.security.clients import Http, Kafka, outcome
from protocols.kafka.schemas.transactions import INIT_PRODUCER_ID, InitProducerIdRequest
from tests.http.rest import PASSWORD


@pytest.mark.extended
def test_a_group_and_a_transactional_id_are_kept_across_a_restart(launch):
    server = launch()
    http = Http(server, None)
    http.send(http.put("/v1/topics/t", partitions=1), "first", "second")
    with Wire(server.kafka) as wire:
        claim = InitProducerIdRequest(transactional_id="id", transaction_timeout_ms=1000)
        assert wire.call(INIT_PRODUCER_ID, claim).error_code == 0
    http.put("/v1/users/admin", password=PASSWORD, admin=True)
    for user in ("ann", "eve"):
        Http(server, "admin").put(f"/v1/users/{user}", password=PASSWORD, read=["t"], write=["t"])
    with Kafka(server, "admin") as admin, Kafka(server, "ann") as ann:
        admin.reset("group", "t", 1)
        assert ann.consume("t", "group") == b"second"
        ann.transact("id", "t")

    server.restart()

    with Kafka(server, "eve") as eve:
        assert outcome(lambda: eve.consume("t", "group")) == "GROUP_AUTHORIZATION_FAILED"
        assert outcome(lambda: eve.transact("id", "t")) == "TRANSACTIONAL_ID_AUTHORIZATION_FAILED"
