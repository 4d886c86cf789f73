"""The history behind the console's charts."""

from broker.messages import AMQP, PROTOCOLS
from broker.node import KEPT_MS, SAMPLE_MS
from tests.core.world import World

AT = PROTOCOLS.index(AMQP)


def test_history_holds_the_last_hour_whether_or_not_anyone_looks():
    world = World()
    world.queue()
    rounds = KEPT_MS // SAMPLE_MS + 20
    for _ in range(rounds):
        world.publish("x")
        world.clock.advance(SAMPLE_MS)
    samples = world.namespace.history.samples
    assert (samples[-1].published[AT], samples[-1].backlog[AT]) == (rounds, rounds)
    assert samples[-1].time - samples[1].time == KEPT_MS
    assert len(samples) == KEPT_MS // SAMPLE_MS + 2


def test_an_idle_namespace_keeps_only_the_ends_of_its_idleness():
    world = World()
    world.clock.advance(100 * SAMPLE_MS)
    times = [each.time - world.clock.now() for each in world.namespace.history.samples]
    assert times == [-100 * SAMPLE_MS, -99 * SAMPLE_MS, 0]
