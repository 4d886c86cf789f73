// Drives a broker with MQTT.js and prints what each scenario saw, as JSON.
// usage: node scenarios.js URL PROTOCOL_VERSION UNIQUE_NAME
import { on } from "node:events";
import mqtt from "mqtt";

const [url, version, name] = process.argv.slice(2);
const protocolVersion = Number(version);
const clients = [];

async function connect(options = {}) {
  const client = mqtt.connect(url, { protocolVersion, ...options });
  const messages = on(client, "message");
  client.receive = async () => (await messages.next()).value[2];
  await new Promise((resolve, reject) => client.once("connect", resolve).once("error", reject));
  clients.push(client);
  return client;
}

async function subscribed(topic, qos, options) {
  const client = await connect(options);
  await client.subscribeAsync(topic, { qos });
  return client;
}

const scenarios = {
  async qos(topic, writer) {
    const reader = await subscribed(topic, 2);
    const seen = [];
    for (const qos of [0, 1, 2]) {
      await writer.publishAsync(topic, `at ${qos}`, { qos });
      const packet = await reader.receive();
      seen.push([packet.qos, packet.payload.toString()]);
    }
    return seen;
  },

  async large(topic, writer) {
    const reader = await subscribed(topic, 1);
    const body = Buffer.alloc(1_000_000, "abc");
    await writer.publishAsync(topic, body, { qos: 1 });
    return body.equals((await reader.receive()).payload);
  },

  async retained(topic, writer) {
    await writer.publishAsync(`${topic}/a`, "kept", { qos: 1, retain: true });
    const packet = await (await subscribed(`${topic}/+`, 1)).receive();
    return [packet.retain, packet.payload.toString()];
  },

  async session(topic, writer) {
    const options = { clientId: name, clean: false, properties: { sessionExpiryInterval: 600 } };
    await (await subscribed(topic, 1, options)).endAsync();
    await writer.publishAsync(topic, "waiting", { qos: 1 });
    return (await (await connect(options)).receive()).payload.toString();
  },

  async will(topic) {
    const watcher = await subscribed(topic, 1);
    const device = await connect({ will: { topic, payload: "offline", qos: 1 } });
    device.stream.destroy();
    return (await watcher.receive()).payload.toString();
  },

  async aliases(topic) {
    const reader = await subscribed(topic, 1, { properties: { topicAliasMaximum: 4 } });
    const writer = await connect({ autoAssignTopicAlias: true });
    const seen = [];
    for (const turn of ["1", "2"]) {
      await writer.publishAsync(topic, turn, { qos: 1, properties: { userProperties: { turn } } });
      const packet = await reader.receive();
      seen.push([packet.payload.toString(), packet.properties?.userProperties?.turn ?? null]);
    }
    return seen;
  },
};

const results = {};
for (const [title, scenario] of Object.entries(scenarios)) {
  results[title] = await scenario(`${name}/${title}`, await connect());
}
console.log(JSON.stringify(results));
await Promise.all(clients.map((client) => client.end(true)));
