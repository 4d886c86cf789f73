"""Seeded random conversations get the same answers from Triwire and from Apache Kafka."""

from contextlib import closing

import pytest

from compat.kafka.differential.admin import Admin
from compat.kafka.differential.brokers import Brokers
from compat.kafka.differential.groups import ClassicGroup, ConsumerGroup
from compat.kafka.differential.offsets import Offsets
from compat.kafka.differential.share_group import ShareGroup
from compat.kafka.groups.members import Caller
from compat.peers import kafka

pytestmark = [pytest.mark.extended, pytest.mark.own]

STEPS = {Admin: 25, Offsets: 80, ClassicGroup: 60, ConsumerGroup: 60, ShareGroup: 50}


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    with kafka.start(tmp_path_factory.mktemp("kafka")) as running:
        with Caller(running.kafka, "any") as caller:
            caller.await_coordinator()
        yield running


@pytest.mark.parametrize("subject", STEPS)
def test_both_brokers_answer_alike(server, peer, name, subject, differential_seed):
    with closing(Brokers(server.kafka, peer.kafka)) as brokers:
        conversation = subject(brokers, differential_seed, name)
        for _ in range(STEPS[subject]):
            conversation.step()
        conversation.finish()
