// The rounds of compat/kafka/clients for kafkajs.
const { CompressionTypes, Kafka, logLevel } = require("kafkajs");

const [round, address, ...words] = process.argv.slice(2);
const kafka = new Kafka({ brokers: [address], logLevel: logLevel.NOTHING });

async function produce(topic, codec, first, count) {
  const messages = Array.from({ length: Number(count) }, (_, i) => {
    const n = Number(first) + i;
    return { key: `k${n}`, value: `v${n}${".".repeat(100)}`, headers: { n: `${n}` } };
  });
  const compression = { none: CompressionTypes.None, gzip: CompressionTypes.GZIP }[codec];
  const producer = kafka.producer();
  await producer.connect();
  await producer.send({ topic, compression, messages });
  await producer.disconnect();
}

// Joins the group, and gives `use` so many records and the offsets after them before it leaves.
async function take(topic, groupId, count, use) {
  const consumer = kafka.consumer({ groupId });
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  const messages = [];
  const next = new Map();
  await new Promise((enough, failed) => {
    consumer.on(consumer.events.CRASH, (event) => failed(event.payload.error));
    const eachMessage = async ({ partition, message }) => {
      next.set(partition, { topic, partition, offset: `${Number(message.offset) + 1}` });
      if (messages.push(message) === Number(count)) enough();
    };
    consumer.run({ autoCommit: false, eachMessage }).catch(failed);
  });
  await use(messages, [...next.values()], consumer);
  await consumer.disconnect();
}

async function consume(topic, group, count) {
  await take(topic, group, count, async (messages, offsets, consumer) => {
    for (const it of messages) console.log(`${it.key} ${it.value} ${it.headers.n}`);
    await consumer.commitOffsets(offsets);
  });
}

async function relay(source, sink, group, count) {
  const producer = kafka.producer({ transactionalId: group, idempotent: true });
  await producer.connect();
  const doomed = await producer.transaction();
  await doomed.send({ topic: sink, messages: [{ key: "aborted", value: "" }] });
  await doomed.abort();

  await take(source, group, count, async (messages, partitions) => {
    const copies = messages.map(({ key, value, headers }) => ({ key, value, headers }));
    const transaction = await producer.transaction();
    await transaction.send({ topic: sink, messages: copies });
    await transaction.sendOffsets({ consumerGroupId: group, topics: [{ topic: source, partitions }] });
    await transaction.commit();
  });
  await producer.disconnect();
}

({ produce, consume, relay })[round](...words);
