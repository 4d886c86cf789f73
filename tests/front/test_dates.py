"""What goes by dates, once they have parted from the broker's time."""

import pytest

from broker.access.attempts import LoginOrigin
from broker.errors import LoginFailed
from broker.settings.declaration import HOUR
from broker.time.dates import CALENDAR, Era
from tests.front.machine import DAY
from tests.mqtt.rig import Rig

HERE = LoginOrigin("http", "127.0.0.1")


@pytest.fixture
def rig(monkeypatch):
    monkeypatch.setattr(CALENDAR, "eras", [Era(0, 0)])
    rig = Rig()
    rig.user("ann")
    return rig


def step(rig, offset):
    rig.clock.advance(1)
    CALENDAR.begin(Era(rig.clock.now(), offset))


def present(rig, token):
    outcomes = []
    rig.node.logins.token(HERE, token.encode(), outcomes.append)
    return outcomes[0]


def issue(rig):
    return rig.node.logins.issue_token(rig.node.users.by_name["ann"], HOUR)


@pytest.mark.parametrize("offset", [30 * DAY, -30 * DAY])
def test_a_token_is_dated_by_the_new_clock_and_lasts_as_long_as_was_asked(rig, offset):
    step(rig, offset)
    end = pytest.approx(rig.clock.now() + HOUR, abs=1000)

    token, date = issue(rig)

    assert date - offset == end
    assert present(rig, token).expires_at == end
    rig.clock.advance(HOUR + 1000)
    assert isinstance(present(rig, token), LoginFailed)


def test_a_token_from_a_clock_that_was_ahead_does_not_outlive_the_correction(rig):
    step(rig, 30 * DAY)
    token, _ = issue(rig)

    step(rig, 0)

    assert isinstance(present(rig, token), LoginFailed)
