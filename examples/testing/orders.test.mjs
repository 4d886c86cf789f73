// The test kit from another language: Node 18 or later, over REST, with no packages.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { test } from "node:test";

/** Start a broker on free ports, and return a function that calls its REST API. */
async function startBroker(t) {
  const ports = ["kafka", "amqp", "mqtt", "http"].map((name) => `--${name}-port=0`);
  const flags = ["serve", "--testing", "--memory", "--log-level=warning", ...ports];
  const broker = spawn("triwire", flags, { stdio: ["ignore", "pipe", "inherit"] });
  t.after(() => broker.kill());
  const [ready] = await once(createInterface(broker.stdout), "line");
  const address = ready.match(/http=(\S+)/)[1];

  return async (method, path, body) => {
    const response = await fetch(`http://${address}/v1/${path}`, { method, body: JSON.stringify(body) });
    const text = await response.text();
    return { status: response.status, ...(text && JSON.parse(text)) };
  };
}

test("a refused order is sent again, retried for ten minutes, and then is dead", async (t) => {
  const call = await startBroker(t);
  await call("PUT", "queues/payments", {
    subscriptions: ["order/placed"],
    redelivery_delay_ms: 200_000,
    max_redeliveries: 3,
    dead_message_queue: "payments.dead",
    respect_dmq_eligible: false,
  });
  const order = { messages: [{ subject: "order/placed", body: "one kettle" }] };

  await call("POST", "testing/faults", { kind: "refuse", times: 1 });
  assert.equal((await call("POST", "publish", order)).status, 503);
  assert.equal((await call("POST", "publish", order)).status, 200);
  const published = await call("GET", "testing/published?pattern=order/*&count=1");
  assert.deepEqual(published.messages.map((message) => message.body), ["one kettle"]);

  for (let attempt = 1; attempt <= 4; attempt++) {
    if (attempt > 1) await call("POST", "testing/clock", { advance_ms: 200_000 });
    const [message] = (await call("POST", "queues/payments/receive", {})).messages;
    assert.equal(message.deliveries, attempt);
    await call("POST", "queues/payments/ack", { receipts: [message.receipt], outcome: "retry" });
  }

  await call("POST", "testing/restart");
  const [dead] = (await call("POST", "queues/payments.dead/receive", {})).messages;
  assert.equal(dead.body, "one kettle");

  await call("POST", "testing/reset");
  assert.equal((await call("GET", "queues/payments")).status, 404);
});
