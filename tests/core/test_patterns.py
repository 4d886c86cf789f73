import itertools
import random

import pytest

from broker.errors import Invalid
from broker.messages.patterns import (
    amqp_binding,
    dots_to_slashes,
    mesh_pattern,
    mqtt_filter,
    slashes_to_dots,
)
from broker.routing.trie import Trie


@pytest.mark.parametrize(
    ("pattern", "matched", "unmatched"),
    [
        (mesh_pattern("a/*"), ["a/b", "a/"], ["a", "a/b/c"]),
        (mesh_pattern("ord*/x"), ["ord/x", "orders/x"], ["or/x", "xord/x"]),
        (mesh_pattern("a/>"), ["a/b", "a/b/c", "a/"], ["a"]),
        (mesh_pattern("a/>/b"), ["a/>/b"], ["a/x/b"]),
        (mesh_pattern("a*b/c>"), ["a*b/c>"], ["axb/c>", "a*b/cd"]),
        (mesh_pattern(">"), ["a", "/", ""], ["$SYS/a"]),
        (mesh_pattern("$SYS/>"), ["$SYS/a"], ["a/a"]),
        (mqtt_filter("a/#"), ["a", "a/b/c"], ["ab"]),
        (mqtt_filter("+/*"), ["a/*", "/*"], ["a/b", "$a/*"]),
        (amqp_binding("a.#.z"), ["a/z", "a/b/c/z"], ["a/b"]),
        (amqp_binding("v1/0.*"), ["v1.0/x"], ["v1/0/x"]),
    ],
)
def test_a_pattern_matches_what_its_spelling_says(pattern, matched, unmatched):
    assert [subject for subject in matched + unmatched if pattern.matches(subject)] == matched


@pytest.mark.parametrize("text", ["", "a/#/b", "a+", "a/b#"])
def test_a_malformed_filter_is_refused(text):
    with pytest.raises(Invalid):
        mqtt_filter(text)


def test_swapping_loses_nothing():
    assert dots_to_slashes("spBv1.0/site") == "spBv1/0.site"
    assert slashes_to_dots(dots_to_slashes("/a.b// c")) == "/a.b// c"


@pytest.mark.parametrize(
    ("one", "other", "overlap"),
    [("a/>", "*/b", True), ("a/>", "a", False), ("ab*", "a*", True), ("ab*", "ac*", False)],
)
def test_patterns_overlap_when_a_subject_matches_both(one, other, overlap):
    assert mesh_pattern(one).overlaps(mesh_pattern(other)) is overlap


@pytest.mark.parametrize("seed", range(5))
def test_the_trie_agrees_with_trying_each_pattern(seed):
    dice = random.Random(seed)

    def spell(words, joint):
        return joint.join(dice.choices(words, k=dice.randint(1, 4)))

    patterns = [amqp_binding(spell(["a", "ab", "", "*", "#"], ".")) for _ in range(40)]
    patterns += [mesh_pattern(spell(["a", "ab", "a*", "ab*", "*", ">"], "/")) for _ in range(40)]
    trie = Trie()
    for pattern in patterns:
        trie.add(pattern.levels, pattern)
    for pattern in patterns[::3]:
        trie.remove(pattern.levels, pattern)
    del patterns[::3]
    for count in range(1, 5):
        for subject in map("/".join, itertools.product(["a", "ab", ""], repeat=count)):
            expected = [pattern for pattern in patterns if pattern.matches(subject)]
            assert sorted(trie.match(subject), key=id) == sorted(expected, key=id)


def test_a_pattern_packed_with_wildcards_cannot_stall_matching():
    trie = Trie()
    trie.add(amqp_binding("#.a." * 60 + "b").levels, "packed")
    assert trie.match("/".join("a" * 120)) == []
