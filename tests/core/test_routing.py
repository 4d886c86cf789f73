import pytest
from aiokafka.partitioner import murmur2 as kafkas

from broker.errors import Denied, Invalid, NotFound
from broker.messages import PLAIN, DeliveryProperties, Message, SubscriptionOptions
from broker.messages.envelope import MESH, Address, wrap
from broker.messages.patterns import mqtt_filter
from broker.routing.exchange_definition import ExchangeDefinition
from broker.shared_groups.group import edge
from broker.topics.murmur import murmur2
from tests.core.world import World


def exchange(world, name, type, **more):
    return world.namespace.exchanges.create(world.client, name, ExchangeDefinition(type, **more))


def bind(world, source, target, key="", **arguments):
    arguments = {name.replace("_", "-"): value for name, value in arguments.items()}
    world.namespace.exchanges.bind(world.client, source, target, key, arguments)


def produce(world, topic, *bodies, key=None):
    for body in bodies:
        message = Message(body.encode(), key)
        topic.offer(wrap(message, Address(MESH, "anything"), world.clock.now()), PLAIN, False)
    world.clock.run()


def records(world, topic):
    return world.consume(
        world.namespace.shared_groups.open_stream(world.client, topic, edge(topic, latest=False))
    )


def test_a_destination_gets_one_copy_in_publish_order(world):
    world.queue(subscriptions=["a/>", "*/b", "c"])
    for subject in "a/b", "c", "x/b", "d":
        world.broadcast(subject, subject)
    assert world.drain() == ["a/b", "c", "x/b"]


def test_an_exclusion_holds_across_all_of_a_destinations_patterns(world):
    queue = world.queue(subscriptions=["!a/secret"])
    world.queue("other", ["a/>"])
    bind(world, "amq.topic", queue, "a.#")
    world.broadcast("a/secret", "hidden")
    world.broadcast("a/open", "shown")
    assert (world.drain(), world.drain("other")) == (["shown"], ["hidden", "shown"])


def test_another_protocols_message_is_addressed_as_the_binding_is(world):
    bind(world, "amq.topic", world.queue("dots"), "#")
    world.queue("slashes", [">"])
    world.broadcast("v1.0/site", "m", client=world.connect("mqtt"))
    seen = [world.consume(name)[0].address() for name in ("dots", "slashes")]
    addresses = [(address.exchange, address.key) for address in seen]
    assert addresses == [("amq.topic", "v1/0.site"), ("amq.mesh", "v1.0/site")]


def test_overlapping_subscriptions_merge_their_terms(world):
    queue, router = world.queue(), world.namespace.router
    router.subscribe(
        queue, mqtt_filter("a/+"), "", "mqtt", SubscriptionOptions(0, identifiers=(7,))
    )
    router.subscribe(queue, mqtt_filter("#"), "", "mqtt", SubscriptionOptions(1, identifiers=(3,)))
    world.broadcast("a/b", "m")
    assert [delivery.options for delivery in world.consume()] == [
        SubscriptionOptions(1, identifiers=(3, 7))
    ]


def test_with_the_mesh_off_protocols_keep_to_themselves():
    world = World(mesh=False)
    world.queue(subscriptions=["a"])
    topic = world.topic("a")
    world.broadcast("a", "mqtt", client=world.connect("mqtt"))
    world.broadcast("a", "amqp")
    produce(world, topic, "kafka")
    assert (world.drain(), records(world, topic).bodies) == (["amqp"], ["kafka"])


def test_a_kept_route_follows_changes(world):
    exchange(world, "x", "fanout")
    router = world.namespace.router
    route = router.route(world.client, "x", "")
    envelope = wrap(Message(b"m"), route.address, 0)
    assert not router.publish(route, envelope)
    bind(world, "x", world.queue())
    assert router.publish(route, envelope)
    world.namespace.exchanges.delete(world.client, "x")
    with pytest.raises(NotFound):
        router.publish(route, envelope)


def test_exchanges_chain_without_looping_and_survive_a_restart(world):
    first, second = exchange(world, "first", "fanout"), exchange(world, "second", "topic")
    bind(world, "first", second)
    bind(world, "second", first, "#")
    bind(world, "second", world.queue(), "a.*")
    world.restart()
    world.publish("m", exchange="first", key="a.b")
    assert world.drain() == ["m"]


def test_an_alternate_exchange_gets_what_nothing_matches(world):
    exchange(world, "x", "direct", alternate="rest")
    exchange(world, "rest", "fanout", internal=True)
    bind(world, "x", world.queue("known"), "k")
    bind(world, "rest", world.queue("unknown"))
    world.publish("1", exchange="x", key="k")
    world.publish("2", exchange="x", key="other")
    assert (world.drain("known"), world.drain("unknown")) == (["1"], ["2"])
    with pytest.raises(Denied, match="internal"):
        world.publish("3", exchange="rest")


def test_a_headers_exchange_matches_all_or_any(world):
    bind(world, "amq.headers", world.queue("all"), a="1", b="2")
    bind(world, "amq.headers", world.queue("any"), a="1", b="2", x_match="any")
    world.publish("one", exchange="amq.headers", headers={"a": "1"})
    world.publish("both", exchange="amq.headers", headers={"a": "1", "b": "2"})
    assert (world.drain("all"), world.drain("any")) == (["both"], ["one", "both"])
    with pytest.raises(Invalid, match="x-match"):
        bind(world, "amq.headers", world.queue("wrong"), x_match="some")


def test_a_hash_exchange_shares_keys_by_weight_and_moves_few(world):
    exchange(world, "x", "x-consistent-hash")
    bind(world, "x", world.queue("light"), "1")
    bind(world, "x", world.queue("heavy"), "3")

    def spread():
        for key in map(str, range(400)):
            world.offer(key, key, "x")
        return set(world.drain("light")), set(world.drain("heavy"))

    light, heavy = spread()
    bind(world, "x", world.queue("new"), "1")
    light_after, heavy_after = spread()
    assert 70 < len(light) < 130 and len(light | heavy) == 400
    assert light_after < light and heavy_after < heavy


def test_copies_go_to_further_keys_once(world):
    for name in "abc":
        world.queue(name)
    world.publish("m", key="a", props=DeliveryProperties(copies=("a", "b"), blind_copies=("c",)))
    assert [world.drain(name) for name in "abc"] == [["m"]] * 3


def test_murmur2_is_kafkas():
    keys = [bytes(range(200, 200 + size)) for size in range(12)]
    assert [murmur2(key) for key in keys] == [kafkas(key) & 0x7FFFFFFF for key in keys]


def test_a_captured_record_shows_its_subject_and_is_keyed_by_it(world):
    topic = world.topic("all", 5, {"subscriptions": "a/>"})
    world.broadcast("a/b", "m")
    (delivery,) = records(world, topic)
    assert (delivery.message().key, delivery.message().header("x-subject")) == (b"a/b", b"a/b")
    assert delivery.partition == murmur2(b"a/b") % 5


def test_a_message_is_routed_once(world):
    first = world.topic("first", config={"subscriptions": ">"})
    second = world.topic("second", config={"subscriptions": ">"})
    world.queue(subscriptions=[">"])
    produce(world, first, "m")
    seen = records(world, first).bodies, records(world, second).bodies, world.drain()
    assert seen == (["m"], ["m"], ["m"])


@pytest.mark.parametrize(
    ("name", "config", "subjects"),
    [
        ("a.b", {}, ["a/b"]),
        ("cmd", {"mesh.subject": "topic+key"}, ["cmd/42/reboot"]),
        ("a", {"mesh.subject": "none"}, []),
        ("_a", {}, []),
        ("a-changelog", {"mesh.subject": "topic"}, ["a-changelog"]),
    ],
)
def test_a_topic_publishes_as_its_config_says(world, name, config, subjects):
    world.queue(subscriptions=[">"])
    produce(world, world.topic(name, config=config), "m", key=b"42/reboot")
    assert [delivery.address().subject for delivery in world.consume()] == subjects


def test_a_full_queue_catches_up_from_the_topic_and_holds_nobody_up(world):
    world.queue("small", ["t"], max_messages=2, overflow="reject-publish")
    world.queue("large", ["t"])
    produce(world, world.topic(), *"abcde")
    assert world.drain("large") == list("abcde")
    world.crash()
    produce(world, world.namespace.topics.find("t"), "f")
    assert (world.drain("small"), world.drain("large")) == (list("abcdef"), ["f"])
    world.clock.advance(10)
    assert world.namespace.shard.journal.store.load(b"feed/", b"feed0") == []


def test_a_record_reaches_the_mesh_once_whenever_the_crash_comes():
    for commits in range(1, 4):
        world = World()
        world.queue(subscriptions=["t"])
        topic = world.topic()
        world.store.commits.hold()
        produce(world, topic, "m")
        for _ in range(commits):
            world.store.commits.step()
            world.clock.run()
        world.store.commits.held.clear()
        world.store.commits.release()
        world.crash()
        assert world.drain() == ["m"]


def test_a_full_queue_that_is_being_read_takes_a_batch_apart_once(world, monkeypatch):
    world.queue(subscriptions=["t"], max_messages=2, overflow="reject-publish")
    inbox = world.consume(prefetch=1)
    topic, bodies = world.topic(), [str(number) for number in range(50)]
    produce(world, topic, *bodies)
    reads, log = [], topic.partitions[0].log
    cached = log.cached
    monkeypatch.setattr(log, "cached", lambda *asked: reads.append(asked) or cached(*asked))

    for delivery in inbox:  # which grows meanwhile
        if len(inbox) == 25:
            break
        delivery.ack()
        world.clock.advance(10)

    assert not reads
    world.crash()
    assert inbox.bodies[:-1] + world.drain() == bodies
