"""Regular expression subscriptions."""

import itertools
import random
import re

import pytest

from broker.groups.errors import InvalidRegularExpression
from broker.groups.regex import TopicRegex
from tests.core.fake_clock import FakeClock

NAMES = ["".join(chars) for size in (1, 2, 3) for chars in itertools.product("abA1.", repeat=size)]
ATOMS = ["a", "b", ".", r"\.", r"\d", r"\W", "[ab]", "[^a]", "[.-1]", "(?i:a)"]


def matched(pattern, names):
    clock = FakeClock()
    regex = TopicRegex(pattern, clock)
    regex.consider(names)
    while not regex.settled:
        clock.advance(1)
    return regex.matched


def random_pattern(chance, depth=2):
    def part():
        if chance.random() < 0.1:
            return chance.choice(["^", "$", r"\b", r"\B"])
        nested = depth and chance.random() < 0.3
        atom = f"({random_pattern(chance, depth - 1)})" if nested else chance.choice(ATOMS)
        return atom + chance.choice(["", "", "*", "+", "?", "*?", "{2}", "{1,}", "{0,2}"])

    options = range(chance.randint(1, 2))
    return "|".join("".join(part() for _ in range(chance.randint(0, 3))) for _ in options)


def test_it_agrees_with_pythons_engine():
    chance = random.Random(1)
    for pattern in (random_pattern(chance) for _ in range(200)):
        expected = {name for name in NAMES if re.fullmatch(pattern, name)}

        assert matched(pattern, NAMES) == expected, pattern


@pytest.mark.parametrize(
    ("pattern", "hit", "miss"),
    [
        (r"\Qa.b\E", "a.b", "axb"),
        ("[[:upper:]][[:^alpha:]]", "A1", "Aa"),
        (r"\p{Lu}\pL\PL", "Ab1", "abc"),
        ("(?i)or(?-i)der", "ORder", "ORDER"),
        (r"\A(?P<env>dev)\x2Dx\z", "dev-x", "dev_x"),
        (r"\x{61}\142\p{^L}\p{Pd}\p{Lt}?", "ab1-", "ab1_"),
        ("[]a-]+", "a-", "b"),
        ("a{,2}|b", "b", "a"),
    ],
)
def test_re2s_own_syntax_is_understood(pattern, hit, miss):
    assert matched(pattern, [hit, miss]) == {hit}


@pytest.mark.parametrize(
    ("pattern", "why"),
    [
        ("(a", "not closed"),
        ("[a", "not closed"),
        ("a)", "closes nothing"),
        ("a**", "nothing to repeat"),
        ("[z-a]", "backwards"),
        ("(?=a)", "look-around"),
        (r"(a)\1", "RE2 has no"),
        ("a\\", "RE2 has no"),
        ("[[:odd:]]", "no character class"),
        ("a{1001}", "not a count"),
        ("((a{999}){999}){999}", "limit of 20000"),
        pytest.param("(" * 4000, "limit of 100", id="deep"),
        pytest.param("a" * 4097, "limit of 4096", id="long"),
    ],
)
def test_a_bad_pattern_is_refused_with_the_reason(pattern, why):
    with pytest.raises(InvalidRegularExpression, match=why):
        TopicRegex(pattern, FakeClock())


def test_the_deepest_nesting_allowed_is_matched():
    assert matched("(" * 100 + "a" + ")*" * 100, ["aaa", "b"]) == {"aaa"}


def test_a_pattern_that_would_backtrack_for_ever_is_matched_a_slice_at_a_time():
    clock = FakeClock()
    regex = TopicRegex("(a*){200}b", clock)

    regex.consider(["a" * 249, "a" * 248 + "b"])

    assert not regex.settled
    clock.advance(1000)
    assert (regex.settled, regex.matched) == (True, {"a" * 248 + "b"})
