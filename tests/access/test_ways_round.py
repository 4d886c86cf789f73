"""What is denied cannot be had by another spelling, or by the mesh, a dead letter or a stream."""

import logging

import pytest

from broker.access import GROUP, SUBJECT, Expressions, Right
from broker.access.audit_log import DENIAL_INTERVAL_MS, DENIALS_PER_USER
from broker.delivery import Policy
from broker.errors import Denied
from broker.messages import Message, wrap
from broker.policies import PolicyDefinition
from broker.queues import QueueDefinition
from broker.shared_groups import GroupDefinition
from tests.groups.members import commit
from tests.mqtt.rig import Rig

EVERYTHING = {
    "patterns": {"read": [">"], "write": [">"], "manage": [">"]},
    "expressions": {"permissions": {"configure": ".*", "write": ".*", "read": ".*"}},
}
OWN_KEYS = [
    {"exchange": "amq.topic", "write": r"^dev\.{username}\.", "read": r"^dev\.{username}\."}
]


@pytest.fixture(params=EVERYTHING)
def ann(world, request):
    return world.user(**EVERYTHING[request.param])


def produce(world, topic, body, key=None):
    envelope = wrap(Message(body.encode(), key, []), topic.address, world.clock.now())
    world.client.ingress.append(world.client, topic.partition(0), envelope)
    world.clock.run()


def stream(world, name):
    return world.namespace.streams.declare(world.client, name, {}, b"")


def length(topic):
    return topic.partition(0).log.end


@pytest.mark.parametrize("keyed_first", [True, False])
def test_a_topic_that_an_acl_denies_is_not_heard_on_the_mesh(world, ann, keyed_first):
    keyed = {"mesh.subject": "topic+key"}
    secret, public = world.topic("pay", 1, keyed if keyed_first else {}), world.topic("shop.pay")
    inbox = world.subscribed(ann, ">")
    world.acl("deny read topic pay")
    assert ann.may(Right.READ, SUBJECT, "pay/k") != keyed_first
    world.namespace.topics.change(world.client, secret, 1, secret.config.changed(keyed))

    for topic in (secret, public):
        produce(world, topic, topic.name)
        produce(world, topic, f"{topic.name} with a key", b"k")

    assert world.drain(inbox) == ["shop.pay", "shop.pay with a key"]
    with pytest.raises(Denied):
        world.namespace.shared_groups.open_stream(ann, secret, {0: 0})


def test_a_keyed_topic_that_an_acl_denies_is_not_read_in_a_topic_named_after_a_key(world, ann):
    pay = world.topic("pay", 1, {"mesh.subject": "topic+key"})
    world.acl("deny read topic pay")
    trap = world.namespace.streams.declare(ann, "pay.k", {}, b"")

    produce(world, pay, "secret", b"k")

    with pytest.raises(Denied):
        world.namespace.shared_groups.open_stream(ann, trap, {0: 0})


@pytest.mark.parametrize(("read", "captured"), [(r"^(?!amq\.)", 0), (".*", 1)])
def test_a_stream_captures_its_key_only_for_one_who_may_read_amq_topic(world, read, captured):
    ann = world.user(permissions={"configure": ".*", "read": read})
    trap = world.namespace.streams.declare(ann, "pay", {}, b"")

    world.publish("secret", key="pay", exchange="amq.topic")

    assert length(trap) == captured


def test_a_topic_that_an_acl_denies_is_not_written_by_any_route(world, ann):
    pay, exchanges = stream(world, "pay"), world.namespace.exchanges
    capturing = world.topic("log", 1, {"subscriptions": "events/>"})
    exchanges.bind(world.client, "amq.fanout", pay, "")
    world.acl("deny write topic pay")
    world.acl("deny write topic lo", pattern_type="prefixed")
    world.publish("another's", exchange="amq.fanout")
    world.broadcast("events/a", "another's")

    for exchange, key in [("", "pay"), ("amq.mesh", "pay"), ("amq.topic", "pay")]:
        with pytest.raises(Denied):
            world.publish("ann's", key=key, exchange=exchange, client=ann)
    world.publish("ann's", exchange="amq.fanout", client=ann)
    world.broadcast("events/a", "ann's", client=ann)

    assert (length(pay), length(capturing)) == (1, 1)


@pytest.mark.parametrize(
    ("exchange", "key"), [("", "pay"), ("amq.topic", "pay"), ("amq.fanout", "")]
)
def test_a_dead_letter_does_not_reach_a_topic_that_its_queues_owner_is_denied(
    world, ann, exchange, key
):
    pay = stream(world, "pay")
    world.namespace.exchanges.bind(world.client, "amq.fanout", pay, "")
    policy = Policy(ttl_ms=0, dead_letter_exchange=exchange, dead_letter_key=key)
    world.namespace.queues.create(ann, "q", QueueDefinition(policy))
    world.publish("allowed", client=ann)
    world.clock.advance(10)

    world.acl("deny write topic pay")
    world.publish("denied", client=ann)
    world.clock.advance(10)

    assert length(pay) == 1


def put_policy(world, client, definition):
    world.namespace.policies.put(client, PolicyDefinition("p", "", definition))
    world.clock.run()


def test_a_policys_dead_letters_go_only_where_its_owner_may_write_at_the_time(world):
    ann, pay = world.user(**EVERYTHING["patterns"], tags=["policymaker"]), stream(world, "pay")
    world.queue("q", ttl_ms=0)
    put_policy(world, ann, {"dead-letter-exchange": "amq.topic", "dead-letter-routing-key": "pay"})
    world.publish("allowed")
    world.clock.advance(10)

    world.acl("deny write topic pay")
    world.restart()
    world.publish("denied")
    world.clock.advance(10)

    assert length(world.namespace.topics.find(pay.name)) == 1


@pytest.mark.parametrize(
    "route",
    [
        {"dead-letter-exchange": "theirs"},
        {"dead-letter-exchange": "amq.topic", "dead-letter-routing-key": "theirs"},
        {"dead-message-queue": "theirs"},
        {"alternate-exchange": "theirs"},
    ],
)
def test_a_policy_cannot_name_a_target_that_its_owner_may_not_write(world, route):
    ann = world.user(read=[">"], write=["own/>"], tags=["policymaker"])

    with pytest.raises(Denied, match="theirs"):
        put_policy(world, ann, route)


def test_a_policy_drains_only_the_queues_that_its_owner_may_read_at_the_time(world):
    rights = {"write": ["own/>"], "tags": ["policymaker"]}
    ann, secret = world.user(read=["own/>", "lent"], **rights), world.queue("secret")
    lent, loot = world.queue("lent"), world.queue("own.loot")
    put_policy(world, ann, {"max-length": 1, "dead-message-queue": "own.loot"})
    for queue in secret, lent:
        world.publish(f"{queue.name} 1", f"{queue.name} 2", key=queue.name)

    world.user(read=["own/>"], **rights)
    world.publish("lent 3", key="lent")

    assert world.drain(loot) == ["lent 1"]
    assert world.drain(secret) + world.drain(lent) == ["secret 1", "secret 2", "lent 2", "lent 3"]


def test_a_policy_changes_nothing_that_a_rule_denies_to_its_owner(world):
    ann = world.user(manage=["!kept"], tags=["policymaker"])
    world.acl("deny all topic pay")
    named = [world.queue("kept"), stream(world, "pay"), world.queue("q"), stream(world, "s")]

    put_policy(world, ann, {"max-length-bytes": 1})

    policies = [world.namespace.policies.applied(each).policy for each in named]
    assert policies == [None, None, "p", "p"]


def test_an_exclusion_beats_an_acl_and_an_expression(world):
    ann = world.user(read=["!pay"], manage=["!pay"], **EVERYTHING["expressions"])
    world.acl("allow all topic *")
    world.acl("allow create cluster kafka-cluster")

    assert [ann.may(Right.READ, "topic", name) for name in ("shop", "pay")] == [True, False]
    with pytest.raises(Denied):
        world.namespace.streams.declare(ann, "pay", {}, b"")


def test_an_acl_on_topics_opens_their_subjects_and_no_queue(world):
    ann = world.user()
    world.acl("allow all topic shop.", pattern_type="prefixed")
    inbox = world.subscribed(ann, ">")

    for subject in ("shop/a", "shopping/a"):
        world.broadcast(subject, subject)

    assert world.drain(inbox) == ["shop/a"]
    assert ann.rights("queue", "shop.a") == ann.rights("exchange", "shop.a") == []


def test_an_acl_for_a_host_follows_a_subscription_made_from_it(world):
    user = world.user(read=[">"]).user
    inboxes = [
        world.subscribed(world.log_in(user, host=at), "pay") for at in ("::ffff:10.1.2.3", "::1")
    ]
    world.acl("deny read topic pay", host="10.0.0.0/8")

    world.broadcast("pay", "sent")

    assert [world.drain(inbox) for inbox in inboxes] == [[], ["sent"]]


@pytest.mark.parametrize("spelling", EVERYTHING)
def test_topic_permissions_hold_on_subjects_topics_and_dead_letters(world, spelling):
    ann = world.user(**EVERYTHING[spelling], topic_permissions=OWN_KEYS)
    theirs, watcher = stream(world, "dev.bob.up"), world.queue("watcher", ["dev/>"])
    policy = Policy(ttl_ms=0, dead_letter_exchange="amq.topic")
    world.namespace.queues.create(ann, "dev.bob.down", QueueDefinition(policy))

    for exchange, key in [
        ("amq.mesh", "dev/bob/up"),
        ("amq.topic", "dev.bob.up"),
        ("", theirs.name),
    ]:
        with pytest.raises(Denied):
            world.publish("forged", key=key, exchange=exchange, client=ann)
    world.publish("forged", key="dev.bob.down", client=ann)
    world.clock.advance(10)
    world.broadcast("dev/ann/up", "own", client=ann)

    assert world.drain(watcher) == ["own"]
    assert not {"read", "write"} & set(ann.rights("topic", theirs.name))
    with pytest.raises(Denied):
        world.subscribed(ann, "dev/>")


def test_a_name_in_a_topic_permission_is_plain_text(world):
    client = world.user(".*", **EVERYTHING["expressions"], topic_permissions=OWN_KEYS)

    assert not client.may(Right.WRITE, SUBJECT, "dev/bob/up")


def test_amq_topic_alone_neither_reads_nor_writes_a_topic(world):
    ann = world.user(permissions={"write": r"^amq\.topic$", "read": r"^amq\.topic$"})
    pay, inbox = world.topic("pay"), world.subscribed(ann, ">")

    produce(world, pay, "a record")
    world.broadcast("pay", "a message", client=ann)

    assert (world.drain(inbox), length(pay)) == (["a message"], 1)


def test_a_share_gives_a_topics_records_only_to_a_member_who_may_read_the_topic():
    rig = Rig()
    root, pay = rig.user("root", admin=True), rig.topic("pay")
    ann = rig.user("ann", permissions=Expressions(read=r"^amq\.topic$"))
    members = [rig(login=login) for login in (ann, root)]
    for member in members:
        member.subscribe("$share/g/#")

    rig.client = rig.connect("kafka", "root")
    for number in range(4):
        produce(rig, pay, f"record {number}")

    assert [len(member.drain()) for member in members] == [0, 4]


def test_a_session_is_not_shown_by_a_right_to_a_queue_of_its_name():
    rig = Rig()
    rig.persistent("c", login=rig.user("ann", read=["own"]))
    rig.user("reader", read=[">"])
    rig.user("watcher", describe=(">",))
    queue = rig.namespace.sessions.by_name["c"].queue

    seen = [queue.seen_by(rig.connect("http", user)) for user in ("ann", "reader", "watcher")]

    assert seen == [True, False, True]


def test_an_acl_beats_a_groups_first_user_and_reserves_the_name(world):
    world.topic("t")
    ann, bob = world.user(read=["t"]), world.user("bob", read=["t"])
    world.acl("allow read group g", "User:bob")
    with pytest.raises(Denied):
        commit(world, 0, client=ann)

    commit(world, 0, client=bob)
    world.acl("deny read group *", "User:bob")

    with pytest.raises(Denied, match="an ACL denies it"):
        commit(world, 0, client=bob)
    assert bob.may_use(Right.DESCRIBE, GROUP, "g", "bob")


@pytest.mark.parametrize("fields", [{}, {"describe": [">"]}, {"permissions": {"write": "^$"}}])
def test_a_user_who_may_use_nothing_cannot_take_a_group_or_a_transactional_id(world, fields):
    idler = world.user(**fields)

    with pytest.raises(Denied):
        world.namespace.transactions.init_producer_id(idler, "pay", 1000, None)
    with pytest.raises(Denied):
        world.namespace.groups.configs.configure(idler, "g", {"share.delivery.count.limit": "1"})


def test_a_user_who_only_reads_keeps_their_transactional_id_and_takes_no_other(world):
    ann, transactions = world.user(write=["t"]), world.namespace.transactions
    transactions.init_producer_id(ann, "kept", 1000, None)

    world.user(read=["t"])

    transactions.check_use(ann, "kept")
    with pytest.raises(Denied):
        transactions.init_producer_id(ann, "new", 1000, None)


def test_a_denial_of_a_shared_group_ends_its_live_consumer(world, ann):
    topic = world.topic("t")
    group = world.namespace.shared_groups.create(ann, topic, "g", GroupDefinition())
    inbox = world.consume(group.reader(), ann)
    produce(world, topic, "first")

    denial = world.acl("deny all group g")
    produce(world, topic, "second")
    assert inbox.bodies == ["first"]

    world.users.acls.remove(world.client, denial)
    assert "second" in world.consume(group.reader(), ann).bodies


@pytest.mark.parametrize("fields", [{"describe": [">"]}, {"tags": ["monitoring"]}])
def test_describing_gives_no_message_and_no_change(world, fields):
    watcher, _ = world.user(**fields), world.topic("t")

    for kind in ("queue", "topic", "exchange", "subject", "group", "transactional id"):
        assert watcher.rights(kind, "t") == ["describe", "describe_configs"]
    with pytest.raises(Denied):
        world.namespace.streams.declare(watcher, "t", {}, b"")


def test_denials_are_audited_at_a_bounded_rate_and_one_user_hides_no_other(world, caplog):
    noisy, quiet = world.user("noisy"), world.user("quiet")
    caplog.set_level(logging.INFO, "triwire.audit")
    caplog.clear()

    for client, count in ((noisy, 1000), (quiet, 1)):
        for number in range(count):
            with pytest.raises(Denied):
                world.publish("", key=f"q\n{number}", client=client)
    world.clock.advance(DENIAL_INTERVAL_MS)

    assert caplog.messages[DENIALS_PER_USER:] == [
        "denied name='quiet' right='write' kind='queue' resource='q\\n0' "
        "at='/' protocol='mqtt' host='127.0.0.1'",
        f"more denials count={1000 - DENIALS_PER_USER} seconds=10",
    ]
