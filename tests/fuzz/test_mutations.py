"""Each target on its valid inputs, and on seeded mutations of them."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.fuzz import logins
from tests.fuzz.targets import TARGETS

EXAMPLES = 120
EDGES = [b"", b"\0", b"\x7f", b"\x80", b"\xff", b"\xff" * 4, b"\x7f" + b"\xff" * 7, bytes(8)]

each_target = pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)


@st.composite
def mutations(draw, seeds):
    data = bytearray(draw(st.sampled_from(seeds)))
    # Hypothesis favours small numbers, which would keep it to the first bytes.
    chance = draw(st.randoms(use_true_random=True))
    for new in draw(
        st.lists(st.sampled_from(EDGES) | st.binary(max_size=4), min_size=1, max_size=3)
    ):
        at = chance.randrange(len(data) + 1)
        data[at : at + chance.choice([len(new), len(new), 0, 1, 8])] = new
    return bytes(data)


@each_target
def test_valid_inputs_pass(target):
    for seed in target.seeds():
        target.check(seed)


def test_the_valid_logins_succeed():
    assert all(logins.check_login(attempt) for attempt in logins.accepted())


@each_target
def test_damaged_inputs_are_taken_or_refused_and_harm_nothing(target):
    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
    @given(mutations(target.seeds()))
    def check(data):
        target.check(data)

    check()
