"""Who is served next when a window or a socket that several consumers share has room again."""

from broker.delivery.consumer import Acks, Gate


def fill(world, names, count):
    for name in names:
        world.queue(name)
        for _ in range(count):
            world.publish(name, key=name)


def consume_all(world, names, window):
    """One list of the deliveries from all the queues."""
    leases = []
    for name in names:
        world.consume(name, window=window, deliver=leases.append)
    return leases


def keys_of(leases):
    return "".join(lease.address().key for lease in leases)


def test_queues_take_turns_at_a_window_and_idle_ones_lose_theirs(world):
    fill(world, "xy", 0)
    fill(world, "abc", 3)
    leases = consume_all(world, "xaybc", Gate(limit=1))

    for lease in leases:
        lease.ack()
        world.clock.run()

    assert keys_of(leases) == "abcabcabc"


def test_a_queue_that_was_about_to_dispatch_does_not_jump_the_line(world):
    fill(world, "ab", 3)
    leases = consume_all(world, "ab", Gate(limit=1))

    for lease in leases:
        world.space.queues.by_name["a"].wake()
        lease.ack()
        world.clock.run()

    assert keys_of(leases) == "ababab"


def test_consumer_priorities_hold_within_a_queues_turn(world):
    fill(world, "ab", 3)
    window = Gate(limit=1)
    leases = consume_all(world, "ab", window)
    outranked = world.consume("a", window=window, priority=-1)

    for lease in leases:
        lease.ack()
        world.clock.run()

    assert (keys_of(leases), outranked) == ("ababab", [])


def test_queues_take_turns_at_a_socket_that_drains(world):
    fill(world, "abc", 2)
    socket, leases = Gate(), []
    socket.open = False

    def fill_socket(lease):
        leases.append(lease)
        socket.open = False

    for name in "abc":
        world.consume(name, gate=socket, deliver=fill_socket, acks=Acks.NONE)
    for _ in range(6):
        socket.open = True
        socket.wake()
        world.clock.run()

    assert keys_of(leases) == "abcabc"


def test_the_room_passes_on_if_the_consumer_whose_turn_it_is_leaves(world):
    fill(world, "ab", 2)
    window = Gate(limit=1)
    first, second = world.consume("a", window=window), world.consume("b", window=window)

    first[0].ack()
    second.consumer.cancel()
    world.clock.run()

    assert (len(first), len(second)) == (2, 0)
