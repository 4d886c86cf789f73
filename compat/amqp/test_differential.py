"""Seeded random conversations get the same answers from Triwire and from RabbitMQ."""

from contextlib import closing

import pytest

from compat.amqp.conversations.deliveries import Deliveries
from compat.amqp.conversations.odd_values import OddValues
from compat.amqp.conversations.policies import RoutingWithPolicies
from compat.amqp.conversations.routing import Routing
from compat.peers import rabbitmq
from tests.amqp.wire import Wire
from tests.http.rest import Rest, basic

pytestmark = [pytest.mark.extended, pytest.mark.own]


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    with rabbitmq.start(tmp_path_factory.mktemp("rabbitmq"), rabbitmq.MANAGEMENT) as running:
        yield running


@pytest.fixture
def wires(server, peer):
    with closing(Wire(server.amqp_port)) as ours, closing(Wire(peer.amqp_port)) as theirs:
        yield ours.open(), theirs.open()


def compare(ours, theirs, steps):
    for number in range(steps):
        answer = theirs.step()
        print(number, theirs.picked, answer)
        assert ours.step() == answer


def test_both_brokers_route_alike(connect, server, peer, name, differential_seed):
    ours, theirs = (Routing(connect(each), differential_seed, name) for each in (server, peer))

    compare(ours, theirs, 150)

    assert ours.dead_letters() == theirs.dead_letters()


@pytest.mark.rerun(reason="RabbitMQ may requeue a closed channel's messages after the next get")
def test_both_brokers_apply_policies_alike(connect, server, peer, name, differential_seed):
    headers = basic("guest", "guest") | {"Content-Type": "application/json"}
    ours, theirs = (
        RoutingWithPolicies(connect(each), Rest(each.http_url, headers), differential_seed, name)
        for each in (server, peer)
    )

    compare(ours, theirs, 200)

    assert ours.dead_letters() == theirs.dead_letters()


def test_both_brokers_take_the_same_odd_values(wires, name, differential_seed):
    compare(*(OddValues(wire, differential_seed, name) for wire in wires), 30)


def test_both_brokers_deliver_in_the_same_order(wires, name, differential_seed):
    ours, theirs = (Deliveries(wire, differential_seed, name) for wire in wires)

    for number in range(100):
        answer = ours.step()
        print(number, ours.picked, answer)
        # No request to RabbitMQ is sure to wait for the deliveries that an ack makes room for.
        assert theirs.step(least=ours.count) == answer
