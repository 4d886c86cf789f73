import pytest

from broker.errors import Conflict
from broker.messages.message import DeliveryProperties
from broker.queues.browse import Browse
from broker.routing.exchange_definition import ExchangeDefinition
from broker.shard import keys

ELIGIBLE = {"x-dmq-eligible": "true"}


def deaths(delivery):
    return [(death.queue, death.reason, death.count) for death in delivery.envelope.props.deaths]


def test_a_retried_message_keeps_its_place(world):
    world.queue()
    world.publish(*"abc")
    inbox = world.consume(prefetch=2)
    inbox[1].retry()
    inbox[0].retry()
    world.clock.run()
    assert inbox.bodies == ["a", "b", "a", "b"]
    assert [delivery.redelivered for delivery in inbox] == [False, False, True, True]


def test_a_lease_is_answered_once(world):
    queue = world.queue()
    world.publish("a")
    delivery = world.consume(prefetch=1)[0]
    assert [delivery.retry(), delivery.retry(), delivery.ack()] == [True, False, False]
    assert queue.ready == 1


def test_retries_back_off(world):
    world.queue(redelivery_delay_ms=100, redelivery_backoff=2)
    world.publish("a")
    inbox = world.consume()
    for count, wait in enumerate([100, 200, 400], start=1):
        inbox[-1].retry()
        world.clock.advance(wait - 1)
        assert len(inbox) == count
        world.clock.advance(1)
        assert len(inbox) == count + 1


def test_an_exclusive_queue_sends_nothing_new_while_a_retry_waits(world):
    world.queue(access="exclusive", redelivery_delay_ms=100)
    inbox = world.consume()
    world.publish("a")
    inbox[0].retry()
    world.publish("b", durable=False)
    assert inbox.bodies == ["a"]
    world.clock.advance(100)
    assert inbox.bodies == ["a", "a", "b"]


def test_a_retry_goes_to_the_same_consumer_while_it_stays(world):
    world.queue(redeliver_to="same", redelivery_delay_ms=10)
    first, second = world.consume(), world.consume()
    world.publish("a")
    first[0].retry()
    world.clock.advance(10)
    assert (len(first), len(second)) == (2, 0)
    first[1].retry()
    first.consumer.close()
    world.clock.advance(10)
    assert second.bodies == ["a"]


def test_a_retry_a_timeout_and_a_disconnect_each_count_as_a_delivery(world):
    world.queue(max_redeliveries=2, ack_timeout_ms=50, dead_message_queue="dead")
    world.publish("a", headers=ELIGIBLE)
    inbox = world.consume()
    inbox[0].retry()
    world.clock.advance(50)
    assert not inbox[1].ack()
    inbox.consumer.close()
    assert [delivery.delivery_count for delivery in inbox] == [1, 2, 3]
    assert deaths(world.consume("dead")[0]) == [("q", "delivery_limit", 1)]


def test_counts_and_due_times_survive_a_crash(world):
    world.queue(redelivery_delay_ms=1000)
    world.publish("a")
    world.publish("b", headers={"x-delay": "2000"})
    world.consume()[0].retry()
    world.clock.advance(400)
    world.crash()
    inbox = world.consume()
    world.clock.advance(599)
    assert inbox == []
    world.clock.advance(1)
    assert (inbox.bodies, inbox[0].delivery_count) == (["a"], 2)
    world.clock.advance(1000)
    assert inbox.bodies == ["a", "b"]


@pytest.mark.parametrize(("respect", "kept"), [(True, ["flagged"]), (False, ["plain", "flagged"])])
def test_only_eligible_messages_reach_the_dead_message_queue(world, respect, kept):
    world.queue(dead_message_queue="dead", respect_dmq_eligible=respect)
    world.publish("plain")
    world.publish("flagged", headers=ELIGIBLE)
    for delivery in world.consume():
        delivery.reject()
    assert world.drain("dead") == kept
    assert world.namespace.shard.discards["rejected"] == 2 - len(kept)


def test_a_full_dead_message_queue_still_takes_the_message(world):
    world.queue("dead", max_messages=0, overflow="reject-publish")
    world.queue(dead_message_queue="dead", ttl_ms=10)
    world.publish("a", headers=ELIGIBLE)
    world.clock.advance(10)
    assert world.drain("dead") == ["a"]


@pytest.mark.parametrize("durable", [True, False])
def test_ttl_zero_reaches_a_consumer_with_room_and_expires_if_requeued(world, durable):
    queue = world.queue(ttl_ms=0)
    inbox = world.consume(prefetch=1)
    world.publish("a", "b", durable=durable)
    inbox[0].retry()
    world.clock.run()
    assert (inbox.bodies, queue.ready, world.namespace.shard.discards["expired"]) == (["a"], 0, 2)


def test_a_message_expires_on_time_once_the_one_ahead_has_gone(world):
    queue = world.queue()
    world.publish("lasting")
    world.publish("brief", props=DeliveryProperties(ttl_ms=100))
    world.consume(prefetch=1)
    world.clock.advance(100)
    assert queue.ready == 0


def test_what_expired_while_down_reaches_a_target_that_loads_later(world):
    world.queue(ttl_ms=100, dead_letter_exchange="", dead_letter_key="z")
    world.queue("z")
    world.publish("a")
    world.clock.time += 200
    world.crash()
    assert world.drain("z") == ["a"]


def test_a_short_delay_never_waits_behind_a_long_one(world):
    world.queue()
    inbox = world.consume()
    world.publish("long", headers={"x-delay": "60000"})
    world.publish("short", headers={"x-delay": "1000"})
    world.clock.advance(1000)
    assert inbox.bodies == ["short"]
    assert inbox[0].message().header("x-delay") == b"-1000"


def test_many_delayed_messages_come_in_order_of_due_time(world):
    queue = world.queue()
    for number in range(2500):
        world.offer(str(number), headers={"x-delay": str(1 + (2499 - number) // 500)})
    world.clock.advance(10)
    expected = sorted(range(2500), key=lambda number: (2499 - number) // 500)
    assert world.drain() == [str(number) for number in expected]
    assert queue.delayed == 0


def test_a_delayed_exchange_routes_by_the_bindings_at_the_due_time(world):
    world.namespace.exchanges.create(world.client, "x", ExchangeDefinition("direct", delayed=True))
    world.publish("a", exchange="x", key="k", headers={"x-delay": "100"})
    world.restart()
    world.namespace.exchanges.bind(world.client, "x", world.queue(), "k")
    world.clock.advance(100)
    assert world.drain() == ["a"]


def test_an_exchange_is_stored_without_the_user_who_made_it(world):
    world.namespace.exchanges.create(world.client, "x", ExchangeDefinition("direct", delayed=True))
    world.clock.run()

    [(_, record)] = world.namespace.shard.journal.load(keys.under("exchange"))

    assert set(keys.unpack(record, dict)) == {"id", "name", "definition"}


def test_a_loop_of_expiry_alone_ends_on_the_second_visit(world):
    world.queue("a", ttl_ms=1, dead_letter_exchange="", dead_letter_key="b")
    world.queue("b", ttl_ms=1, dead_letter_exchange="", dead_letter_key="a")
    world.publish("m", key="a")
    world.clock.advance(10)
    assert world.namespace.shard.discards["dead_letter_cycle"] == 1


def test_a_loop_with_a_reject_goes_on_and_counts_its_rounds(world):
    world.queue("work", dead_letter_exchange="", dead_letter_key="wait")
    world.queue("wait", ttl_ms=5, dead_letter_exchange="", dead_letter_key="work")
    world.publish("m", key="work")
    inbox = world.consume("work")
    for _ in range(50):
        inbox[-1].reject()
        world.clock.advance(5)
    assert deaths(inbox[-1]) == [("wait", "expired", 50), ("work", "rejected", 50)]


def test_redrive_returns_dead_messages_and_leaves_the_others_untouched(world):
    world.queue(dead_message_queue="dead")
    world.publish("stray", key="dead")
    world.publish("a", "b", headers=ELIGIBLE)
    inbox = world.consume()
    inbox.consumer.cancel()
    for delivery in inbox:
        delivery.reject()
    results = []
    world.namespace.redrive(
        world.client, world.namespace.queues.by_name["dead"], None, None, results.append
    )
    world.clock.run()
    assert results == [(2, {"not_dead": 1})]
    assert world.drain() == ["a", "b"]
    assert [delivery.delivery_count for delivery in world.consume("dead")] == [1]


def test_browsing_pages_through_memory_and_disk_and_delivers_nothing(world):
    world.queue()
    bodies = [f"{number:01000}" for number in range(700)]
    world.publish(*bodies)
    world.consume(prefetch=3)
    world.restart()
    queue, seen = world.namespace.queues.by_name["q"], []
    for _ in range(3):
        after = (0, seen[-1].item.offset + 1) if seen else ()
        Browse(world.client, queue, 300, seen.extend).start(*after)
        world.clock.run()
    assert [each.item.message().body.decode() for each in seen] == bodies
    assert [each.delivery_count for each in seen[:4]] == [1, 1, 1, 0]
    assert queue.ready == 700


def test_retries_kept_for_one_consumer_come_in_their_old_order(world):
    world.queue(redeliver_to="same")
    inbox = world.consume()
    world.publish("1", "2", "3")

    for delivery in reversed(list(inbox)):
        delivery.retry()
    world.clock.run()

    assert inbox.bodies[3:] == ["1", "2", "3"]


def test_a_retry_kept_for_one_consumer_expires_like_any_other(world):
    world.queue(redeliver_to="same", ttl_ms=1000)
    inbox = world.consume()
    world.publish("1")
    inbox.consumer.paused = True
    inbox[0].retry()

    world.clock.advance(1000)

    assert world.namespace.shard.discards["expired"] == 1


def test_a_dead_letter_reaches_a_topic_of_its_queues_name(world):
    topic = world.topic("q")
    world.queue(ttl_ms=0, dead_letter_exchange="amq.topic")

    world.publish("1")

    assert topic.partitions[0].last_stable_offset == 1


def test_a_dead_message_queue_that_was_never_used_gives_way_to_a_declaration(world):
    world.queue(ttl_ms=0, dead_message_queue="dead", respect_dmq_eligible=False)
    dead = world.queue("dead", max_priority=3)

    world.publish("1")

    assert world.drain(dead) == ["1"]


def test_a_dead_message_queue_that_was_used_is_not_replaced(world):
    world.queue(ttl_ms=0, dead_message_queue="dead", respect_dmq_eligible=False)
    world.publish("1")

    with pytest.raises(Conflict):
        world.queue("dead")


def test_a_message_expires_while_it_waits_for_a_retry(world):
    world.queue(access="exclusive", redelivery_delay_ms=60_000, ttl_ms=1000)
    inbox = world.consume()
    world.publish("1")
    inbox[0].retry()
    world.clock.advance(500)
    world.publish("2")

    world.clock.advance(500)

    assert inbox.bodies == ["1", "2"]
    assert world.namespace.shard.discards["expired"] == 1
