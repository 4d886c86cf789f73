"""A guesser is slowed, and those who share its address are not locked out."""

import logging
from itertools import count

import pytest

from broker.access import LoginOrigin
from broker.access.login_throttle import (
    HURRIED_PER_HOUR,
    LEAST_PAUSE_MS,
    LINE_MS,
    NAMES_PER_ADDRESS,
    PAUSE_MS,
)
from broker.errors import Busy, LoginFailed
from tests.logins.rig import LoginRig
from tests.mqtt.rig import PASSWORD

LIMIT = 20
NUMBERS = count()


@pytest.fixture
def rig(rig):
    rig.put("fleet", PASSWORD)
    rig.put("other", PASSWORD)
    return rig


def guess(rig, times, **how):
    return [rig.ask("fleet", f"guess {next(NUMBERS)}", **how) for _ in range(times)]


def test_a_stale_device_is_slowed_and_holds_up_nobody(rig):
    assert not any(rig.gets_in("fleet", "Stale-123") for _ in range(LIMIT))

    stale = [rig.ask("fleet", "Stale-123") for _ in range(500)]

    assert rig.gets_in("fleet", PASSWORD)
    assert not any(stale)
    rig.clock.advance(PAUSE_MS)
    assert all("max_failed_logins" in str(refusal) for [refusal] in stale)


@pytest.mark.parametrize("guesses", [0, LIMIT + 1])
def test_a_stale_fleet_that_connects_all_at_once_holds_up_nobody(rig, guesses):
    assert rig.gets_in("fleet", PASSWORD)
    guess(rig, guesses)
    for _ in range(500):
        rig.node.logins.password(
            LoginOrigin("mqtt", "192.0.2.1"), "fleet", b"Stale", lambda _: None
        )

    answer = rig.ask("fleet", PASSWORD)
    rig.clock.advance(PAUSE_MS + LEAST_PAUSE_MS)

    assert answer[0].user.name == "fleet"


def test_a_stale_password_works_at_once_when_it_is_made_the_right_one(rig):
    for _ in range(LIMIT + 1):
        rig.ask("fleet", "Stale-123")

    rig.put("fleet", "Stale-123")

    assert rig.gets_in("fleet", "Stale-123")


def test_a_guesser_gets_one_answer_a_second(rig):
    assert all(guess(rig, LIMIT + 1))

    for _ in range(30):
        [answer] = guess(rig, 1)
        rig.clock.advance(PAUSE_MS - 1)
        assert not answer
        rig.clock.advance(1)
        assert isinstance(answer[0], LoginFailed)


def test_a_guesser_with_many_connections_is_held_to_the_least_pause(rig):
    answers = guess(rig, 2000)

    rig.clock.advance(10_000)

    assert sum(map(len, answers)) <= LIMIT + 1 + 10_000 // LEAST_PAUSE_MS


def test_a_guesser_who_keeps_on_gets_one_answer_a_second_however_many_connections(rig):
    answers = guess(rig, LIMIT + 2 * HURRIED_PER_HOUR)
    rig.clock.advance(HURRIED_PER_HOUR * LEAST_PAUSE_MS + PAUSE_MS)
    before = sum(map(len, answers))

    assert rig.gets_in("other", PASSWORD)
    rig.clock.advance(100 * PAUSE_MS)

    assert sum(map(len, answers)) == before + 100


def test_guesses_sent_all_at_once_are_counted_before_any_is_hashed(rig):
    assert rig.gets_in("fleet", PASSWORD)
    answers, origin = [], LoginOrigin("mqtt", "192.0.2.1")

    for password in [*(f"guess {number}" for number in range(LIMIT)), PASSWORD]:
        rig.node.logins.password(origin, "fleet", password.encode(), answers.append)

    assert answers == []


def test_a_device_that_has_got_in_before_passes_the_line_and_its_id_gives_one_guess(rig):
    assert rig.ask("fleet", PASSWORD, client_id="d1")[0].user.name == "fleet"
    guess(rig, 100)

    for _ in range(3):
        assert rig.ask("fleet", PASSWORD, client_id="d1")[0].user.name == "fleet"
    assert not rig.ask("fleet", PASSWORD, client_id="d2")
    assert [len(answer) for answer in guess(rig, 3, client_id="d1")] == [1, 0, 0]


def test_a_whole_fleet_gets_in_between_two_guesses(rig):
    assert rig.gets_in("fleet", PASSWORD)
    guess(rig, LIMIT + 1)

    fleet = [rig.ask("fleet", PASSWORD) for _ in range(3000)]

    assert not any(fleet), "a quick answer would tell a guesser that it need not wait"
    rig.clock.advance(PAUSE_MS)
    assert {each.user.name for [each] in fleet} == {"fleet"}


def test_a_right_password_behind_a_crowd_of_guesses_gets_in(rig):
    guess(rig, LIMIT + 8)

    answer = rig.ask("fleet", PASSWORD)
    rig.clock.advance(2 * LINE_MS)

    assert answer[0].user.name == "fleet"


def test_guesses_that_are_given_up_leave_the_line(rig):
    guess(rig, LIMIT + 1)
    for _ in range(100):
        guess(rig, 1)
        rig.attempt.cancel()

    answer = rig.ask("fleet", PASSWORD)
    rig.clock.advance(PAUSE_MS)

    assert answer[0].user.name == "fleet"


def test_other_names_and_addresses_and_the_next_minute_are_not_slowed(rig):
    guess(rig, LIMIT + 1)

    assert rig.gets_in("other", PASSWORD)
    assert rig.ask("fleet", PASSWORD, "192.0.2.2")[0].user.name == "fleet"
    rig.clock.advance(60_000)
    assert all(guess(rig, LIMIT))


def test_trying_many_names_slows_the_address(rig):
    answers = [rig.ask(f"user-{number}", PASSWORD) for number in range(300)]

    assert sum(map(len, answers)) == LIMIT * NAMES_PER_ADDRESS + 1


def test_scram_is_slowed_like_any_password(rig):
    answers, origin = [], LoginOrigin("kafka", "192.0.2.1")
    for proved in [False] * (LIMIT + 1) + [True]:
        rig.node.logins.proof(origin, "fleet", lambda proved=proved: proved, answers.append)
    rig.clock.run()

    assert len(answers) == LIMIT + 1
    rig.clock.advance(PAUSE_MS)
    assert answers[-1].user.name == "fleet"


def test_a_full_line_says_busy():
    rig = LoginRig(max_failed_logins=1, max_waiting_logins=5)
    rig.put("fleet", PASSWORD)

    assert isinstance(guess(rig, 8)[-1][0], Busy)


def test_expired_tokens_slow_nobody_and_do_not_flood_the_log(rig, caplog):
    caplog.set_level(logging.INFO)
    token, _ = rig.node.logins.issue_token(rig.node.users.by_name["fleet"], 1000)
    rig.clock.advance(2000)

    assert not any(rig.gets_in("fleet", token) for _ in range(1000))

    assert rig.gets_in("fleet", PASSWORD)
    assert caplog.text.count("login failed") == LIMIT * NAMES_PER_ADDRESS
