"""aio-pika on its default settings."""

import asyncio

import aio_pika
import pytest
from aio_pika.patterns import RPC


@pytest.fixture
async def channel(server):
    async with await aio_pika.connect(server.amqp_url) as connection:
        yield await connection.channel()


async def read(queue, count):
    bodies = []
    async with queue.iterator() as messages:
        async for message in messages:
            await message.ack()
            bodies.append(message.body)
            if len(bodies) == count:
                return bodies
    return bodies


async def test_concurrent_publishes_are_confirmed_and_consumed(channel, name):
    exchange = await channel.declare_exchange(name, "topic", durable=True)
    queue = await channel.declare_queue(name, durable=True)
    await queue.bind(exchange, "orders.*")
    await channel.set_qos(prefetch_count=10)
    sent = [b"%d" % n for n in range(200)]

    await asyncio.gather(
        *(exchange.publish(aio_pika.Message(body, delivery_mode=2), "orders.new") for body in sent)
    )

    assert await read(queue, len(sent)) == sent


async def test_a_remote_call_is_answered(channel, name):
    async def double(*, n):
        return 2 * n

    rpc = await RPC.create(channel)
    await rpc.register(name, double, auto_delete=True)

    assert await rpc.call(name, {"n": 21}) == 42


@pytest.mark.own
async def test_a_fractional_backoff_ends_in_the_dead_message_queue(channel, name):
    arguments = {
        "x-delivery-limit": 2,
        "x-redelivery-delay": 10,
        "x-redelivery-backoff": 1.5,
        "x-dead-message-queue": f"{name}-dead",
    }
    queue = await channel.declare_queue(name, durable=True, arguments=arguments)
    await queue.consume(lambda message: message.nack())

    message = aio_pika.Message(b"m", headers={"x-dmq-eligible": True})
    await channel.default_exchange.publish(message, name)

    assert await read(await channel.get_queue(f"{name}-dead"), 1) == [b"m"]


async def test_a_robust_connection_carries_on_after_a_kill(launch):
    broker = launch()
    inbox = asyncio.Queue()
    async with await aio_pika.connect_robust(broker.amqp_url, reconnect_interval=0.1) as connection:
        channel = await connection.channel()
        queue = await channel.declare_queue("q", durable=True)
        await queue.consume(inbox.put)
        await channel.default_exchange.publish(aio_pika.Message(b"m", delivery_mode=2), "q")
        await inbox.get()

        broker.kill()
        await asyncio.to_thread(broker.restart)

        again = await inbox.get()
        assert (again.body, again.redelivered) == (b"m", True)
