// node with_bullmq.mjs work | check | enqueue | time COUNT

import assert from "node:assert/strict";
import { appendFileSync, existsSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

import { FlowProducer, Queue, QueueEvents, Worker } from "bullmq";

const { NOTES, PATIENCE, REDIS_URL } = process.env;
const { hostname: host, port } = new URL(REDIS_URL);
const connection = { host, port: Number(port) };
const queueName = "jobs";
const orders = () => createInterface(process.stdin)[Symbol.asyncIterator]();

async function waitUntil(condition) {
  while (!(await condition())) await sleep(20);
}

const jobs = {
  now: () => Date.now(),
  add: ({ data }) => data.left + data.right,
  total: async (job) => Object.values(await job.getChildrenValues()).reduce((a, b) => a + b),
  flaky({ attemptsMade }) {
    if (attemptsMade < 2) throw new Error("not yet");
    return attemptsMade + 1;
  },
  async hanging() {
    if (existsSync(`${NOTES}/hanging`)) return "recovered";
    appendFileSync(`${NOTES}/hanging`, "attempt\n");
    await sleep(600_000);
  },
  async slow({ id }) {
    await sleep(160);
    appendFileSync(`${NOTES}/finished`, `${id}\n`);
  },
};

function work() {
  const patience = PATIENCE * 1000;
  const recovery = { lockDuration: patience, stalledInterval: patience / 2, maxStalledCount: 100 };
  const options = { connection, concurrency: 8, ...recovery };
  const worker = new Worker(queueName, async (job) => jobs[job.name](job), options);
  worker.on("error", (error) => console.error(String(error)));
}

const checks = {
  async results({ run }) {
    assert.equal(await run("add", { left: 2, right: 3 }), 5);
    await assert.rejects(run("flaky"), /not yet/);
  },
  async retries({ run }) {
    assert.equal(await run("flaky", {}, { attempts: 3, backoff: 100 }), 3);
  },
  async "delayed jobs"({ run }) {
    const due = Date.now() + 500;
    assert.ok((await run("now", {}, { delay: 500 })) >= due);
  },
  async flows({ events }) {
    const leaf = (left) => ({ name: "add", queueName, data: { left, right: 10 } });
    const branch = (...children) => ({ name: "total", queueName, children });
    const tree = branch(leaf(1), branch(leaf(2), leaf(3)));
    const { job } = await new FlowProducer({ connection }).add(tree);
    assert.equal(await job.waitUntilFinished(events), 36);
  },
  async "repeated jobs"({ queue }) {
    const before = await queue.getCompletedCount();
    await queue.upsertJobScheduler("tick", { every: 200, limit: 3 }, { name: "now" });
    await waitUntil(async () => (await queue.getCompletedCount()) === before + 3);
  },
  async "a killed worker"({ run }) {
    const result = run("hanging");
    await waitUntil(() => existsSync(`${NOTES}/hanging`));
    console.log("SIGKILL");
    await orders().next();
    assert.equal(await result, "recovered");
  },
};

async function check(queue) {
  const events = new QueueEvents(queueName, { connection, lastEventId: "0" });
  const run = async (...job) => (await queue.add(...job)).waitUntilFinished(events);
  for (const [name, body] of Object.entries(checks)) {
    await body({ queue, events, run });
    console.log(name);
  }
}

async function enqueue(queue) {
  queue.on("error", (error) => console.error(String(error)));
  for await (const jobId of orders()) {
    const adding = queue.add("slow", {}, { jobId });
    console.log(await adding.then(() => "answered").catch(() => "failed"));
  }
}

async function runMany(queue, count) {
  const wanted = (await queue.getCompletedCount()) + count;
  for (let left = 0; left < count; left++) await queue.add("add", { left, right: 1 });
  await waitUntil(async () => (await queue.getCompletedCount()) === wanted);
}

async function time(queue, count) {
  await runMany(queue, 10); // The worker may still be starting.
  const started = performance.now();
  await runMany(queue, Number(count));
  console.log((performance.now() - started) / 1000);
}

const [mode, count] = process.argv.slice(2);
if (mode === "work") {
  work();
} else {
  await { check, enqueue, time }[mode](new Queue(queueName, { connection }), count);
  process.exit();
}
