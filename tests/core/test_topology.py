"""The graph of routes around a queue, topic or exchange."""

from broker.node import Topology
from broker.node.topology import MOST_NEIGHBOURS
from broker.routing import ExchangeDefinition
from tests.core.world import World


def explore(world, focus):
    topology = Topology(world.client, focus)
    list(topology.explore())
    links = {
        (link.source.name, link.kind, link.label, link.target.name)
        for alike in topology.links.values()
        for link in alike
    }
    return topology, links


def exchange(world, name, *bindings, **definition):
    exchanges = world.namespace.exchanges
    made = exchanges.create(world.client, name, ExchangeDefinition("direct", **definition))
    for key, target in bindings:
        exchanges.bind(world.client, name, target, key)
    return made


def test_a_queue_shows_what_feeds_it_across_protocols_and_where_its_dead_letters_go():
    world = World()
    world.topic("orders.eu"), world.topic("orders.test"), world.topic("stock")
    world.topic("orders.quiet", config={"mesh.subject": "none"})
    work = world.queue("work", ["orders/*", "!orders/test"], dead_message_queue="dead")
    world.queue("bystander", ["orders/*"])
    exchange(world, "shop", ("new", work))
    exchange(world, "front", alternate="shop")
    topology, links = explore(world, work)
    assert links == {
        ("orders.eu", "subscription", "orders/*", "work"),
        ("amq.mesh", "subscription", "orders/*", "work"),
        ("amq.mesh", "subscription", "!orders/test", "work"),
        ("amq.mesh", "subscription", "orders/eu", "orders.eu"),
        ("shop", "binding", "new", "work"),
        ("front", "alternate", "", "shop"),
        ("work", "dead_letter", "", "dead"),
    }
    steps = {place.name: step for place, step in topology.steps.items()}
    assert (steps["front"], steps["shop"], steps["work"], steps["dead"]) == (-2, -1, 0, 1)


def test_a_retry_loop_is_drawn_once():
    world = World()
    work = world.queue("work", dead_letter_exchange="", dead_letter_key="wait")
    world.queue("wait", dead_letter_exchange="", dead_letter_key="work")
    assert explore(world, work)[1] == {
        ("work", "dead_letter", "wait", "wait"),
        ("wait", "dead_letter", "work", "work"),
    }


def test_a_topic_that_publishes_by_key_feeds_the_subscribers_below_its_name():
    world = World()
    topic = world.topic("plant", config={"mesh.subject": "topic+key"})
    world.queue("heat", ["plant/*/heat"]), world.queue("other", ["office/>"])
    assert {link[3] for link in explore(world, topic)[1] if link[0] == "plant"} == {"heat"}


def test_a_wide_fan_out_is_cut_short_and_says_by_how_much():
    world = World()
    queues = [world.queue(f"q{number}") for number in range(MOST_NEIGHBOURS + 5)]
    wide = exchange(world, "wide", *[("key", each) for each in queues])
    topology, links = explore(world, wide)
    assert (len(links), len(topology.omitted[wide])) == (MOST_NEIGHBOURS, 5)
