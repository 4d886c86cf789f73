import pytest

from broker.delivery.consumer import Acks, Consumer
from broker.delivery.policy import Policy
from broker.delivery.prefetch import PrefetchWindow
from broker.delivery.receive import Receive
from broker.errors import Conflict, Invalid, Locked, NotFound, Occupied
from broker.messages.message import DeliveryProperties
from broker.queues.definition import QueueDefinition
from broker.routing.destination import REFUSED, ROUTED, STORED


def test_messages_arrive_in_order_whether_durable_or_not(world):
    world.queue()
    inbox = world.consume()
    for number in range(6):
        world.offer(str(number), durable=number % 3 == 1)
    world.clock.run()
    assert inbox.bodies == list("012345")


def test_a_durable_message_is_not_shown_before_its_commit(world):
    world.queue()
    inbox = world.consume()
    world.store.commits.hold()
    assert world.publish("a") == [ROUTED | STORED]
    world.publish("b", durable=False)
    assert inbox == []
    world.store.commits.release()
    world.clock.run()
    assert inbox.bodies == ["a", "b"]


def test_transient_traffic_never_touches_the_store(world):
    world.queue()
    inbox = world.consume()
    commits = world.store.commits.count
    assert world.publish("a", durable=False) == [ROUTED]
    inbox[0].ack()
    world.clock.advance(100)
    assert world.store.commits.count == commits


def test_consumers_take_turns(world):
    world.queue()
    inboxes = [world.consume() for _ in range(3)]
    world.publish(*"012345")
    assert [inbox.bodies for inbox in inboxes] == [["0", "3"], ["1", "4"], ["2", "5"]]


def test_a_consumer_of_lower_priority_gets_only_what_the_higher_has_no_room_for(world):
    world.queue()
    low, high = world.consume(), world.consume(priority=5, prefetch=2)
    world.publish(*"abc")
    assert (high.bodies, low.bodies) == (["a", "b"], ["c"])


def test_standbys_of_an_exclusive_queue_take_over_in_order_of_arrival(world):
    world.queue(access="exclusive")
    first, second, third = world.consume(), world.consume(), world.consume()
    world.publish("a", "b")
    first[0].ack()
    first.consumer.close()
    world.publish("c")
    assert (first.bodies, second.bodies, third.bodies) == (["a", "b"], ["b", "c"], [])


def test_one_consumer_over_the_limit_is_refused(world):
    world.queue(max_consumers=1)
    world.consume()
    with pytest.raises(Occupied, match="max_consumers"):
        world.consume()


def test_a_sole_consumer_neither_joins_nor_admits_another(world):
    world.queue()
    only = world.consume(exclusive=True)
    with pytest.raises(Occupied):
        world.consume()
    only.consumer.cancel()
    world.consume()
    with pytest.raises(Occupied):
        world.consume(exclusive=True)


def test_a_window_is_shared_across_queues(world):
    world.queue("a")
    world.queue("b")
    window = PrefetchWindow(limit=1)
    first, second = world.consume("a", window=window), world.consume("b", window=window)
    world.publish("1", key="a")
    world.publish("2", key="b")
    assert second == []
    first[0].ack()
    world.clock.run()
    assert second.bodies == ["2"]


def test_a_shut_gate_holds_deliveries_until_it_wakes(world):
    world.queue()
    socket_window = PrefetchWindow()
    socket_window.open = False
    inbox = world.consume(socket_window=socket_window, acks=Acks.NONE)
    world.publish("a")
    assert inbox == []
    socket_window.open = True
    socket_window.wake()
    world.clock.run()
    assert inbox.bodies == ["a"]


@pytest.mark.parametrize("durable", [True, False])
def test_a_full_queue_drops_its_head(world, durable):
    world.queue(max_messages=2)
    world.publish(*"abcd", durable=durable)
    assert world.drain() == ["c", "d"]
    assert world.namespace.shard.discards["maxlen"] == 2


def test_a_full_queue_refuses_while_those_with_room_keep_the_message(world):
    world.queue("small", ["a"], max_bytes=3, overflow="reject-publish")
    world.queue("large", ["a"])
    outcomes = world.broadcast("a", "12", "34")
    assert [bool(outcome & REFUSED) for outcome in outcomes] == [False, True]
    assert (world.drain("small"), world.drain("large")) == (["12"], ["12", "34"])


@pytest.mark.parametrize("overflow", ["reject-publish", "drop-head"])
def test_messages_that_wait_only_for_the_disk_do_not_fill_a_queue(world, overflow):
    world.queue(max_messages=1, overflow=overflow)
    inbox = world.consume()
    world.publish(*"abc")
    assert inbox.bodies == ["a", "b", "c"]


def test_higher_priorities_go_first_and_survive_a_restart(world):
    world.queue(max_priority=5)
    for body, priority in ("low", 0), ("top", 9), ("middle", 3), ("also top", 5):
        world.publish(body, props=DeliveryProperties(priority=priority))
    world.restart()
    assert world.drain() == ["top", "also top", "middle", "low"]


def test_purge_spares_only_the_unacknowledged(world):
    queue = world.queue(redelivery_delay_ms=1000)
    world.publish(*"abcd")
    world.publish("later", headers={"x-delay": "500"})
    inbox = world.consume(prefetch=2)
    inbox.consumer.cancel()
    inbox[1].retry()
    assert queue.purge() == 4
    world.restart()
    world.clock.advance(2000)
    assert world.drain() == ["a"]


def test_a_get_waits_for_the_store_but_not_for_a_publisher(world):
    queue = world.queue()
    answers = []
    Receive(queue, Consumer(world.client, "get"), 1, answers.append).start()
    assert answers == [[]]
    world.offer("a")
    Receive(queue, Consumer(world.client, "get"), 1, answers.append).start()
    world.clock.run()
    assert [len(answer) for answer in answers] == [0, 1]


def test_a_long_poll_ends_with_a_message_or_with_its_time(world):
    queue = world.queue()
    answers = []
    for _ in range(2):
        Receive(queue, Consumer(world.client, "poll"), 5, answers.append).start(1000)
    world.clock.advance(400)
    world.publish("a", durable=False)
    assert [len(answer) for answer in answers] == [1]
    world.clock.advance(600)
    assert [len(answer) for answer in answers] == [1, 0]
    assert queue.watchers == []


def test_an_owned_queue_is_locked_to_others_and_ends_with_its_connection(world):
    owner, other = world.connect(), world.connect()
    queue = world.namespace.queues.create(owner, "", QueueDefinition(), owned=True)
    with pytest.raises(Locked):
        world.namespace.queues.get(other, queue.name, None)
    owner.close()
    with pytest.raises(NotFound):
        world.namespace.queues.get(other, queue.name, None)


def test_an_auto_delete_queue_goes_with_its_last_consumer(world):
    world.namespace.queues.create(world.client, "q", QueueDefinition(auto_delete=True))
    first, second = world.consume(), world.consume()
    first.consumer.cancel()
    assert "q" in world.namespace.queues.by_name
    second.consumer.cancel()
    assert "q" not in world.namespace.queues.by_name


def test_an_expiring_queue_lasts_while_it_is_used(world):
    world.queue(expires_ms=100)
    inbox = world.consume()
    world.clock.advance(500)
    inbox.consumer.cancel()
    world.clock.advance(99)
    assert "q" in world.namespace.queues.by_name
    world.clock.advance(1)
    assert "q" not in world.namespace.queues.by_name


def test_deleting_a_queue_tells_its_consumers_and_makes_their_leases_stale(world):
    world.queue()
    told = []
    inbox = world.consume(on_cancel=told.append, prefetch=1)
    world.publish("a", "b")
    with pytest.raises(Conflict, match="in use"):
        world.namespace.queues.delete(world.client, "q", if_unused=True)
    assert world.namespace.queues.delete(world.client, "q") == 1
    assert isinstance(told[0], NotFound)
    assert not inbox[0].ack()


@pytest.mark.parametrize(
    "policy",
    [
        Policy(access="mine"),
        Policy(ttl_ms=-1),
        Policy(redelivery_backoff=0.5),
        Policy(redelivery_backoff=float("nan")),
        Policy(dead_message_queue="q"),
        Policy(dead_message_queue="dead", dead_letter_exchange="x"),
        Policy(dead_letter_key="k"),
    ],
)
def test_a_wrong_policy_is_refused_and_makes_nothing(world, policy):
    with pytest.raises(Invalid):
        world.namespace.queues.create(world.client, "q", QueueDefinition(policy))
    assert world.namespace.queues.by_name == {}


def test_a_low_disk_refuses_what_would_be_stored_and_resumes_unaided(world):
    world.queue()
    world.store.low = True
    world.clock.advance(1000)
    assert world.publish("refused")[0] & REFUSED
    assert world.publish("passing", durable=False) == [ROUTED]
    world.store.low = False
    world.clock.advance(1000)
    world.publish("kept")
    assert world.drain() == ["passing", "kept"]


@pytest.mark.logs_traceback("ZeroDivisionError")
def test_a_consumer_that_fails_harms_no_other_client(world):
    world.queue()
    dropped = []
    world.consume(client=world.connect(drop=dropped.append), deliver=lambda delivery: 1 / 0)
    healthy = world.consume()
    assert world.publish("a", durable=False) == [ROUTED]
    assert (healthy.bodies, len(dropped)) == (["a"], 1)


@pytest.mark.parametrize(
    ("policy", "kept"), [({"max_messages": 2}, ["2", "3"]), ({"ttl_ms": 0}, [])]
)
def test_a_consumer_that_beats_the_commit_saves_nothing_that_came_before_it(world, policy, kept):
    world.queue(**policy)
    for body in "123":
        world.offer(body)

    assert world.consume().bodies == kept


def test_a_stream_cannot_be_a_dead_message_queue(world):
    world.namespace.streams.declare(world.client, "events", {}, b"")

    with pytest.raises(Invalid, match="is a stream"):
        world.queue(dead_message_queue="events")
