"""Who is served next when a window or a socket that several consumers share has room again."""

from broker.delivery.consumer import Acks
from broker.delivery.prefetch import PrefetchWindow


def fill(world, names, count):
    for name in names:
        world.queue(name)
        for _ in range(count):
            world.publish(name, key=name)


def consume_all(world, names, window):
    """One list of the deliveries from all the queues."""
    deliveries = []
    for name in names:
        world.consume(name, window=window, deliver=deliveries.append)
    return deliveries


def keys_of(deliveries):
    return "".join(delivery.address().key for delivery in deliveries)


def test_queues_take_turns_at_a_window_and_idle_ones_lose_theirs(world):
    fill(world, "xy", 0)
    fill(world, "abc", 3)
    deliveries = consume_all(world, "xaybc", PrefetchWindow(limit=1))

    for delivery in deliveries:
        delivery.ack()
        world.clock.run()

    assert keys_of(deliveries) == "abcabcabc"


def test_a_queue_that_was_about_to_dispatch_does_not_jump_the_line(world):
    fill(world, "ab", 3)
    deliveries = consume_all(world, "ab", PrefetchWindow(limit=1))

    for delivery in deliveries:
        world.namespace.queues.by_name["a"].wake()
        delivery.ack()
        world.clock.run()

    assert keys_of(deliveries) == "ababab"


def test_consumer_priorities_hold_within_a_queues_turn(world):
    fill(world, "ab", 3)
    window = PrefetchWindow(limit=1)
    deliveries = consume_all(world, "ab", window)
    outranked = world.consume("a", window=window, priority=-1)

    for delivery in deliveries:
        delivery.ack()
        world.clock.run()

    assert (keys_of(deliveries), outranked) == ("ababab", [])


def test_queues_take_turns_at_a_socket_that_drains(world):
    fill(world, "abc", 2)
    socket, deliveries = PrefetchWindow(), []
    socket.open = False

    def fill_socket(delivery):
        deliveries.append(delivery)
        socket.open = False

    for name in "abc":
        world.consume(name, socket_window=socket, deliver=fill_socket, acks=Acks.NONE)
    for _ in range(6):
        socket.open = True
        socket.wake()
        world.clock.run()

    assert keys_of(deliveries) == "abcabc"


def test_the_room_passes_on_if_the_consumer_whose_turn_it_is_leaves(world):
    fill(world, "ab", 2)
    window = PrefetchWindow(limit=1)
    first, second = world.consume("a", window=window), world.consume("b", window=window)

    first[0].ack()
    second.consumer.cancel()
    world.clock.run()

    assert (len(first), len(second)) == (2, 0)
