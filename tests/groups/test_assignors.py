"""The broker's assignors."""

import random

import pytest

from broker.groups.assignors import ASSIGNORS, MemberSubscription, by_range, uniformly


def assigned(topic, *indexes):
    return {(topic, index) for index in indexes}


def wish(*topics, previous=()):
    return MemberSubscription(frozenset(topics), frozenset(previous))


def random_group(seed):
    chance = random.Random(seed)
    sizes = {bytes([number]): chance.randint(1, 12) for number in range(chance.randint(1, 6))}
    counts = [chance.randint(0, len(sizes)) for _ in range(chance.randint(1, 8))]
    return [wish(*chance.sample(list(sizes), count)) for count in counts], sizes


def again(wishes, shares):
    return [wish(*each.topics, previous=share) for each, share in zip(wishes, shares, strict=True)]


@pytest.mark.parametrize("assign", ASSIGNORS.values())
def test_each_wanted_partition_goes_to_one_member_that_wants_it(assign):
    for seed in range(200):
        wishes, sizes = random_group(seed)

        shares = assign(wishes, sizes)

        wanted = {topic for each in wishes for topic in each.topics}
        assert sorted(slot for share in shares for slot in share) == sorted(
            (topic, index) for topic in wanted for index in range(sizes[topic])
        )
        for each, share in zip(wishes, shares, strict=True):
            assert {topic for topic, _ in share} <= each.topics


def test_range_gives_the_first_members_the_remainder():
    shares = by_range([wish(b"a", b"b")] * 2, {b"a": 3, b"b": 1})

    assert shares == [assigned(b"a", 0, 1) | assigned(b"b", 0), assigned(b"a", 2)]


def test_uniform_leaves_no_move_that_would_even_the_load():
    for seed in range(200):
        wishes, sizes = random_group(seed)

        shares = uniformly(wishes, sizes)

        for heavy in shares:
            for each, light in zip(wishes, shares, strict=True):
                if any(topic in each.topics for topic, _ in heavy):
                    assert len(heavy) - len(light) <= 1


def test_uniform_moves_nothing_when_nothing_has_changed():
    for seed in range(200):
        wishes, sizes = random_group(seed)
        shares = uniformly(wishes, sizes)

        assert uniformly(again(wishes, shares), sizes) == shares


def test_uniform_moves_partitions_only_to_a_newcomer():
    sizes, wishes, shares = {b"a": 50, b"b": 14}, [], []
    for _ in range(20):
        wishes = [*again(wishes, shares), wish(b"a", b"b")]

        shares = uniformly(wishes, sizes)

        assert all(new <= old.previous for old, new in zip(wishes[:-1], shares, strict=False))
        assert len(shares[-1]) == 64 // len(shares)


def test_uniform_forgets_partitions_of_a_topic_no_longer_read():
    before = assigned(b"old", 0) | assigned(b"a", 0)

    assert uniformly([wish(b"a", previous=before)], {b"a": 2}) == [assigned(b"a", 0, 1)]
