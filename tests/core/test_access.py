import logging

import pytest

from broker.access import Right, UserDefinition
from broker.access.attempts import LoginOrigin
from broker.access.passwords import check
from broker.delivery.policy import Policy
from broker.errors import Conflict, Denied, Invalid, LimitReached, LoginFailed, NotFound
from broker.queues.definition import QueueDefinition
from broker.routing.exchange_definition import ExchangeDefinition
from broker.shard.quotas import Limits

HERE = LoginOrigin("amqp", "127.0.0.1")
PASSWORD = "Correct-horse1"


def put(world, name="ann", password=None, **fields):
    users, results = world.node.users, []
    users.put(users.anonymous, name, UserDefinition(**fields), password, results.append)
    world.clock.run()
    assert results == [None]
    return users.by_name[name]


def log_in(world, name, password):
    results = []
    world.node.logins.password(HERE, name, password.encode(), results.append)
    world.clock.run()
    return getattr(results[0], "user", results[0])


@pytest.mark.parametrize(
    ("password", "rule"),
    [
        ("Sh0rt-", "8 to 32"),
        ("Aa1" * 11, "8 to 32"),
        ("lowercase1", "at least three"),
        ("-Hyphen123", "hyphen"),
        ("Ann-12345", "user name"),
        ("54321-nnA", "user name"),
    ],
)
def test_a_refused_password_names_its_rule(password, rule):
    with pytest.raises(Invalid, match=rule):
        check("strict", "Ann-12345", password)


def test_the_first_user_closes_the_broker_for_good(world):
    dropped = []
    world.connect(drop=dropped.append)
    assert log_in(world, "guest", "guest").admin
    put(world, password=PASSWORD)
    assert isinstance(dropped[0], Denied)
    world.node.users.delete(world.node.users.anonymous, "ann")
    world.restart()
    assert isinstance(log_in(world, "guest", "guest"), LoginFailed)
    with pytest.raises(LoginFailed):
        world.node.logins.anonymous()


def test_no_secret_is_stored_or_logged(world, caplog):
    caplog.set_level(logging.INFO)
    ann = put(world, password=PASSWORD)
    _, secret = world.node.users.add_access_key(ann, "ann")
    world.restart()
    assert log_in(world, "ann", PASSWORD).name == "ann"
    stored = b"".join(value for _, value in world.node.catalogue.load((b"", b"\xff")))
    for each in PASSWORD, secret:
        assert each.encode() not in stored and each not in caplog.text
    assert "login name='ann'" in caplog.text


def test_a_new_password_ends_the_old_one_and_its_tokens(world):
    token, _ = world.node.logins.issue_token(put(world, password=PASSWORD), 60_000)
    assert log_in(world, "ann", PASSWORD).name == "ann"
    put(world, password=PASSWORD)
    assert log_in(world, "", token).name == "ann"
    put(world, password="Another-horse2")
    assert isinstance(log_in(world, "ann", PASSWORD), LoginFailed)
    assert isinstance(log_in(world, "ann", token), LoginFailed)


def test_a_token_expires_and_cannot_be_altered(world):
    logins = world.node.logins
    token, _ = logins.issue_token(put(world), 5000)
    for wrong in token[:-2], token.replace(".", ".e", 1), "":
        assert isinstance(log_in(world, "ann", wrong), LoginFailed)
    world.clock.advance(5000)
    assert isinstance(log_in(world, "ann", token), LoginFailed)


def test_a_subscription_is_filtered_by_what_its_author_may_read_now(world):
    put(world, read=("a/>", "!a/secret"), manage=("q",))
    ann, exchanges = world.connect(user="ann"), world.namespace.exchanges
    queue = world.namespace.queues.create(ann, "q", QueueDefinition())
    exchanges.set_subscriptions(ann, queue, [">"])
    with pytest.raises(Denied):
        exchanges.set_subscriptions(ann, queue, ["b/>"])
    for subject in "a/open", "a/secret", "b/x":
        world.broadcast(subject, subject)
    put(world, read=("b/>",))
    world.broadcast("a/open", "revoked")
    assert world.drain() == ["a/open"]


def test_revoking_reaches_live_consumers_and_kept_routes(world):
    put(world, read=("q",), write=("q",))
    world.queue()
    ann, told = world.connect(user="ann"), []
    world.consume(client=ann, on_cancel=told.append)
    world.publish("m", client=ann)
    put(world)
    assert isinstance(told[0], Denied)
    with pytest.raises(Denied):
        world.publish("m", client=ann)


def test_no_exchange_is_a_way_onto_a_subject(world):
    put(world, write=("x", "mine"))
    world.queue(subscriptions=[">"])
    exchanges = world.namespace.exchanges
    exchanges.create(world.client, "x", ExchangeDefinition("direct", alternate="amq.mesh"))
    for subject in "theirs", "mine":
        world.publish(subject, exchange="x", key=subject, client=world.connect(user="ann"))
    assert world.drain() == ["mine"]


@pytest.mark.parametrize(
    "policy",
    [
        Policy(dead_message_queue="theirs"),
        Policy(dead_letter_exchange="theirs"),
        Policy(dead_letter_exchange="", dead_letter_key="theirs"),
        Policy(dead_letter_exchange="amq.topic", dead_letter_key="theirs"),
    ],
)
def test_naming_a_dead_letter_target_needs_write_on_it(world, policy):
    put(world, manage=(">",), write=("mine",))
    with pytest.raises(Denied):
        world.namespace.queues.create(world.connect(user="ann"), "q", QueueDefinition(policy))


def test_listings_and_lookups_hide_what_a_user_has_no_right_to(world):
    put(world, read=("mine/>",))
    world.queue("mine.a")
    world.queue("theirs")
    ann = world.connect(user="ann")
    assert [queue.name for queue in world.namespace.queues.visible(ann)] == ["mine.a"]
    for name in "theirs", "absent":
        with pytest.raises(Denied):
            world.namespace.queues.get(ann, name, Right.READ)


def test_namespaces_are_isolated_and_start_empty_when_made_again(world):
    admin = world.node.users.anonymous
    world.node.put_namespace(admin, "blue", Limits())
    blue = world.connect(namespace="blue")
    blue.namespace.queues.create(blue, "q", QueueDefinition())
    assert world.publish("m") == [0]
    world.node.delete_namespace(admin, "blue")
    world.clock.run()
    with pytest.raises(NotFound):
        world.connect(namespace="blue")
    world.node.put_namespace(admin, "blue", Limits())
    put(world, namespace="blue")
    assert world.connect(user="ann").namespace.queues.by_name == {}
    with pytest.raises(Denied):
        world.connect(user="ann", namespace="/")
    with pytest.raises(Conflict, match="home"):
        world.node.delete_namespace(admin, "blue")


def test_quotas_refuse_by_name(world):
    limits = Limits(max_queues=1, max_connections=1, max_storage_bytes=100, max_publish_rate=10)
    world.node.put_namespace(world.node.users.anonymous, "/", limits)
    world.queue()
    world.connect()
    with pytest.raises(LimitReached, match="max_queues"):
        world.queue("second")
    with pytest.raises(LimitReached, match="max_connections"):
        world.connect()
    world.publish("x" * 100)
    world.clock.advance(1000)
    assert "max_storage_bytes" in world.namespace.shard.refusal
    assert [world.namespace.ingress.charge(10), world.namespace.ingress.charge(5)] == [0, 500]
