"""Patterns as rules: their tree, their variables, and the advice on those that are mistakes."""

import random

import pytest

from broker.access import SUBJECT, Right, Rights, UserDefinition, warnings
from broker.access.pattern_rules import EXCLUDED, IN_READ, PatternRules
from broker.errors import Denied, Invalid
from broker.messages import mesh_pattern, mqtt_filter


def test_the_tree_matches_what_each_pattern_does_alone():
    chance = random.Random(17)
    words = ["a", "ab", "b", "", "$s", "*", "a*", "$*", ">"]
    for _ in range(300):
        texts = [
            chance.choice(["", "!"]) + "/".join(chance.choices(words, k=chance.randint(1, 3)))
            for _ in range(chance.randint(1, 6))
        ]
        rules = PatternRules(Rights(read=tuple(texts)))
        for _ in range(20):
            subject = "/".join(chance.choices(words, k=chance.randint(1, 4)))
            matching = [each for each in map(mesh_pattern, texts) if each.matches(subject)]
            bits = {IN_READ << EXCLUDED * each.excludes for each in matching}
            assert rules.match(subject, "ann", "c") == sum(bits), (texts, subject)


def test_variables_stand_for_the_users_name_and_the_clients_id(world):
    user = world.user(write=["dev/%u/%c/>", "!dev/%u/%c/key"]).user
    subjects = [
        "dev/ann/one/up",
        "dev/ann/two/up",
        "dev/bob/one/up",
        "dev/%u/%c/up",
        "dev/ann/one/key",
    ]

    def writable(client_id):
        client = world.log_in(user, client_id)
        return [each for each in subjects if client.may(Right.WRITE, SUBJECT, each)]

    assert (writable("one"), writable("two")) == (["dev/ann/one/up"], ["dev/ann/two/up"])


@pytest.mark.parametrize("client_id", ["*", ">", "+", "#", "b*", "bob/x", "$SYS", "", "%u"])
def test_a_variable_is_never_a_wildcard_or_several_levels(world, client_id):
    client = world.log_in(world.user(read=["%c/>"]).user, client_id)

    for subject in ("bob/x/y", "$SYS/broker", "/x", "ann/x"):
        assert not client.may(Right.READ, SUBJECT, subject)
        with pytest.raises(Denied):
            world.namespace.router.check_subscriber(client, mqtt_filter(f"{subject}/#"))


def test_a_subscription_keeps_the_client_id_that_made_it(world):
    client = world.log_in(world.user(read=["dev/%c/>"]).user, "one")
    inbox = world.subscribed(client, "dev/>")
    client.close()

    world.broadcast("dev/one/down", "mine")
    world.broadcast("dev/two/down", "theirs")

    assert world.drain(inbox) == ["mine"]


@pytest.mark.parametrize(
    ("pattern", "meant"),
    [
        ("orders/#", "'orders/>'"),
        ("!orders/+/x", "'!orders/*/x'"),
        ("#", "'>'"),
        (".*", "'>'"),
        ("orders.*", "'orders/*'"),
        ("orders.#", "'orders/>'"),
        (r"^orders\..*", "'orders/>'"),
        ("a/>/b", "'a/*/b'"),
        ("dev/{username}/>", "'dev/%u/>'"),
        (" a/>", "'a/>'"),
        ("dev-%u/>", "must each fill a level"),
        ("*-orders", "must end a level"),
    ],
)
def test_a_pattern_that_can_only_be_a_mistake_gets_the_right_spelling(pattern, meant):
    definition = UserDefinition(namespaces={"shop": Rights(write=("fine/>", pattern))})

    (warning,) = warnings(definition)

    assert warning.startswith("namespaces.shop.write[1]: ")
    assert meant in warning


def test_sound_patterns_get_no_warning():
    patterns = ("a/>", "!a/b*", "*/c++", "$SYS/>", "files/a.b", "dev/%u/%c", "v1.2/*", "c#/x")
    assert warnings(UserDefinition(read=patterns)) == []


@pytest.mark.parametrize(
    ("fields", "place"),
    [
        ({"permissions": {"write": "(a"}}, r"permissions\.write: '\(a' is not a valid"),
        ({"topic_permissions": [{"exchange": "x", "read": "*"}]}, r"topic_permissions\[0\]\.read"),
        ({"namespaces": {"/": {"describe": ["a", "a/" * 300]}}}, r"namespaces\./\.describe\[1\]"),
        ({"namespaces": {"nowhere": {}}}, r"namespaces\.nowhere: there is no namespace"),
        ({"roles": ["nobody"]}, r"roles\[0\]: there is no role 'nobody'"),
        ({"read": ["a"] * 1001}, "read has 1001 patterns"),
        ({"publish_bytes_per_second": 0}, "publish_bytes_per_second: it is 0"),
    ],
)
def test_a_rule_that_cannot_be_used_is_refused_with_its_place_and_changes_nothing(
    world, fields, place
):
    ann = world.user(read=["a"])

    with pytest.raises(Invalid, match=place):
        world.user(**fields)
    with pytest.raises(Invalid, match=place):
        world.role("r", **fields)

    assert (ann.may(Right.READ, SUBJECT, "a"), world.users.roles.by_name) == (True, {})
