"""An answer for every vhost waits for those that are on their way to a node."""

from types import SimpleNamespace

import pytest

from broker.errors import Unavailable
from broker.node import NotOwner
from protocols.http.management import gathering


@pytest.fixture
def gather(monkeypatch):
    """The vhost `late` raises each of the given errors in turn, and is then served here."""

    async def no_part(*_):
        return {}

    async def collect(name):
        collected.append(name)
        return name.upper()

    def start(*errors, **more):
        def enter(name):
            if name == "late" and left:
                raise left.pop()
            return name

        left, known = list(errors), ["/", "late"]
        node = SimpleNamespace(known=known)
        call = SimpleNamespace(visible=lambda: known, enter=enter, node=node, request=None)
        return gathering.from_vhosts(call, collect, **more)

    collected = start.collected = []
    monkeypatch.setattr(gathering, "RETRY_SECONDS", 0)
    monkeypatch.setattr(gathering, "wants_part", lambda _: False)
    monkeypatch.setattr(gathering, "ask_for_part", no_part)
    return start


def elsewhere():
    error = NotOwner.__new__(NotOwner)
    error.owner = SimpleNamespace(id=2)
    return error


async def test_a_vhost_that_is_moving_is_waited_for_and_the_others_are_collected_once(gather):
    assert await gather(elsewhere(), elsewhere()) == {"/": "/", "late": "LATE"}
    assert gather.collected == ["/", "late"]


async def test_one_that_never_arrives_is_an_error(gather):
    with pytest.raises(Unavailable, match="'late' is moving"):
        await gather(*[elsewhere()] * gathering.ATTEMPTS)


async def test_one_that_is_down_is_left_out_unless_it_is_awaited(gather):
    assert await gather(Unavailable("loading")) == {"/": "/"}
    assert await gather(Unavailable("loading"), awaited=["late"]) == {"/": "/", "late": "LATE"}
