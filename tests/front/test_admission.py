"""The one check that every new socket passes, whatever its protocol."""

from ipaddress import ip_network
from types import SimpleNamespace

import pytest

from broker.errors import Busy
from broker.node.admission import LOG_INTERVAL_MS
from protocols.listener import Listener
from tests.core.world import World

LISTENER = Listener("http", allowed=(ip_network("127.0.0.0/30"),))
FULL = "the broker is busy: it has its limit of 2 connections (max_connections); try again later"


def admit(node, address=("127.0.0.1", 7)):
    return LISTENER.admit(node, SimpleNamespace(get_extra_info=lambda _: address))


@pytest.mark.parametrize(
    ("address", "sockets", "served", "logged"),
    [
        (("127.0.0.1", 7), 1, True, []),
        (("::ffff:127.0.0.1", 7, 0, 0), 1, True, []),
        (None, 1, False, []),
        (("127.0.0.9", 7), 1, False, ["the listener does not allow its address"]),
        (("127.0.0.1", 7), 2, False, [FULL]),
    ],
)
def test_a_socket_is_admitted_or_the_log_says_why_not(caplog, address, sockets, served, logged):
    node = World(max_connections=2).node
    node.sockets = sockets

    slot = admit(node, address)

    assert (slot.served, slot.busy is not None) == (served, logged == [FULL])
    assert [line.partition(":7 refused: ")[2] for line in caplog.messages] == logged


def test_sockets_that_are_being_refused_take_no_place_from_the_next_client():
    node = World(max_connections=1).node
    first, refused = admit(node), admit(node)

    first.release()
    first.release()

    assert (node.sockets, node.admission.refusing) == (0, 1)
    assert admit(node).served
    refused.release()
    assert (node.sockets, node.admission.refusing) == (1, 0)


def test_any_shortage_that_the_node_is_told_of_turns_newcomers_away_while_it_lasts():
    node, shortages = World().node, [None, Busy("ink", "it is out of ink")]
    node.admission.checks.append(shortages.pop)

    assert "out of ink" in str(admit(node).busy)
    assert admit(node).served


def test_a_crowd_of_refusals_is_logged_once_and_then_counted(caplog):
    world = World(max_connections=2)
    for _ in range(502):
        admit(world.node)
    world.clock.advance(3 * LOG_INTERVAL_MS)
    admit(world.node)

    first = f"http client 127.0.0.1:7 refused: {FULL}"
    assert caplog.messages == [first, f"499 more http clients refused in 10 s: {FULL}", first]
