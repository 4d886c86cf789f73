"""An open broker stays on loopback. Nothing here opens a port."""

import pytest

from tests.core.world import World
from triwire._server.config import Config
from triwire._server.endpoint import Endpoint
from triwire._server.keys import SetupError
from triwire._server.lifecycle import refuse_exposure
from triwire._server.settings import ListenerSettings


def start(users_defined=False, flags=None, **listener):
    node = World().node
    node.users.open = not users_defined
    endpoint = Endpoint("mqtt", ListenerSettings(protocol="mqtt", **listener))
    try:
        refuse_exposure(Config(flags or {}, {}, None), node, [endpoint])
    except SetupError as refusal:
        return str(refusal)
    return "allowed"


@pytest.mark.parametrize("host", ["0.0.0.0", "::"])
def test_an_open_broker_refuses_to_listen_beyond_loopback(host):
    assert "set TRIWIRE_ADMIN_PASSWORD, or give --allow-anonymous" in start(host=host)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::1]"])
def test_loopback_is_allowed(host):
    assert start(host=host) == "allowed"


def test_a_user_a_login_requirement_or_the_flag_allows_it():
    assert start(host="0.0.0.0", users_defined=True) == "allowed"
    assert start(host="0.0.0.0", require_login=True) == "allowed"
    assert start(host="0.0.0.0", flags={"allow_anonymous": "on"}) == "allowed"
