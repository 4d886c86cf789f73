"""The one check that every new socket passes, whatever its protocol."""

from ipaddress import ip_network

import pytest

from protocols.listener import Listener, endpoint
from tests.core.world import World

LISTENER = Listener("http", allowed=(ip_network("127.0.0.0/30"),))


@pytest.mark.parametrize(
    ("address", "sockets", "admitted", "logged"),
    [
        (("127.0.0.1", 7), 2, True, []),
        (("::ffff:127.0.0.1", 7, 0, 0), 2, True, []),
        (None, 2, False, []),
        (("127.0.0.9", 7), 2, False, ["the listener does not allow its address"]),
        (("127.0.0.1", 7), 3, False, ["the node has max_connections already"]),
    ],
)
def test_a_socket_is_admitted_or_the_log_says_why_not(caplog, address, sockets, admitted, logged):
    node = World(max_connections=2).node
    node.sockets = sockets

    assert LISTENER.admits(node, endpoint(address)) is admitted
    assert [line.partition(":7 refused: ")[2] for line in caplog.messages] == logged
