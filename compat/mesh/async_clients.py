"""aiokafka, aio-pika and amqtt, on their default settings, with the verbs of `clients`."""

import asyncio
from contextlib import ExitStack

import aio_pika
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from amqtt.client import MQTTClient

from compat.mesh.clients import PATIENCE, Note, dotted


class Driven(ExitStack):
    """Runs its own event loop for the length of each call."""

    def __init__(self, server):
        super().__init__()
        self._server = server
        self._runner = self.enter_context(asyncio.Runner())

    def _run(self, coroutine):
        return self._runner.run(asyncio.wait_for(coroutine, PATIENCE))

    def _at_exit(self, close):
        self.callback(lambda: self._run(close()))

    def publish(self, subject, note):
        self._run(self._publish(subject, note.body))

    def subscribe(self, subject):
        receive = self._run(self._subscribe(subject))
        return iter(lambda: Note(self._run(receive())), None)


class AioKafka(Driven):
    async def _publish(self, subject, body):
        async with AIOKafkaProducer(bootstrap_servers=self._server.kafka) as producer:
            await producer.send_and_wait(dotted(subject), body)

    async def _subscribe(self, subject):
        admin = AIOKafkaAdminClient(bootstrap_servers=self._server.kafka)
        await admin.start()
        self._at_exit(admin.close)
        await admin.create_topics([NewTopic(dotted(subject), 3, 1)])
        consumer = AIOKafkaConsumer(
            dotted(subject), bootstrap_servers=self._server.kafka, auto_offset_reset="earliest"
        )
        await consumer.start()
        self._at_exit(consumer.stop)

        async def receive():
            return (await consumer.getone()).value

        return receive


class AioPika(Driven):
    async def _channel(self):
        connection = await aio_pika.connect(self._server.amqp_url)
        self._at_exit(connection.close)
        return await connection.channel()

    async def _publish(self, subject, body):
        exchange = await (await self._channel()).get_exchange("amq.topic")
        await exchange.publish(aio_pika.Message(body), dotted(subject))

    async def _subscribe(self, subject):
        queue = await (await self._channel()).declare_queue(exclusive=True)
        await queue.bind("amq.topic", dotted(subject))
        arrived = asyncio.Queue()
        await queue.consume(arrived.put, no_ack=True)

        async def receive():
            return (await arrived.get()).body

        return receive


class Amqtt(Driven):
    async def _client(self):
        client = MQTTClient()
        await client.connect(f"mqtt://{self._server.mqtt_host}:{self._server.mqtt_port}")
        self._at_exit(client.disconnect)
        return client

    async def _publish(self, subject, body):
        await (await self._client()).publish(subject, body, qos=1)

    async def _subscribe(self, subject):
        client = await self._client()
        assert await client.subscribe([(subject, 1)]) == [1]

        async def receive():
            return bytes((await client.deliver_message()).data)

        return receive
