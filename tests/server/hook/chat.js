// A chat on the real `useStream` hook, with agent-chat-ui's options and no browser.
//   node chat.js VERSION URL TOKEN BANK_FOLDER

import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { JSDOM } from "jsdom";

const [version, apiUrl, apiKey, folder] = process.argv.slice(2);
const { window } = new JSDOM("", { url: "http://localhost:3000" });
Object.assign(globalThis, { window, document: window.document });
Object.defineProperty(globalThis, "navigator", { value: window.navigator });

// These look for the globals as they load
const { createElement, useState } = await import("react");
const { createRoot } = await import("react-dom/client");
const { useStream } = await import(`sdk-${version}/react`);

const STREAMING = { streamMode: ["values"], streamSubgraphs: true, streamResumable: true };
const APPROVE = { command: { resume: { decisions: [{ type: "approve" }] } } };

async function until(condition) {
  for (const deadline = Date.now() + 20_000; !condition(); await sleep(5)) {
    assert.ok(Date.now() < deadline, `It never happened: ${condition}`);
  }
}

/** One tab. `stream` is what the hook last returned. */
class Tab {
  static async open(threadId = null) {
    const tab = new Tab();
    const Chat = () => {
      const [id, onThreadId] = useState(threadId);
      const history = { fetchStateHistory: { limit: 100 }, reconnectOnMount: true };
      tab.stream = useStream({ apiUrl, apiKey, assistantId: "agent", threadId: id, onThreadId, ...history });
      tab.threadId = id;
      return tab.texts.join("\n"); // The hook asks for tokens once its messages are read
    };
    tab.root = createRoot(window.document.createElement("div"));
    tab.root.render(createElement(Chat));
    await until(() => tab.stream && !tab.stream.isThreadLoading);
    return tab;
  }

  get texts() {
    return this.stream.messages.map((message) => message.content).filter(Boolean);
  }

  get waitingAmount() {
    return this.stream.interrupt?.value.action_requests[0].args.amount;
  }

  async submit(values, options) {
    await this.stream.submit(values, options);
    await until(() => !this.stream.isLoading);
    await sleep(20); // For the render that follows the history
  }

  say(content, options) {
    return this.submit({ messages: [{ type: "human", content }] }, { ...STREAMING, ...options });
  }

  about(index) {
    return this.stream.getMessagesMetadata(this.stream.messages.at(index));
  }
}

const paid = () => (existsSync(`${folder}/paid`) ? readFileSync(`${folder}/paid`, "utf8").trim().split("\n") : []);

const steps = {
  async "send and stream"() {
    const tab = await Tab.open();
    const chunks = [];
    await tab.say("good morning");
    assert.deepEqual(tab.texts, ["good morning", "You said good morning"]);
    const [run] = await tab.stream.client.runs.list(tab.threadId);
    for await (const { event, data } of tab.stream.client.runs.joinStream(tab.threadId, run.run_id, { lastEventId: "-1" })) {
      if (event === "messages") chunks.push(data[0].content);
    }
    assert.ok(chunks.length > 2);
    assert.equal(chunks.join(""), "You said good morning");
    assert.equal(tab.about(-1).streamMetadata.langgraph_node, "model");
  },

  async approve() {
    const tab = await Tab.open();
    await tab.say("pay 5 then 7");
    assert.equal(tab.waitingAmount, 5);
    const staleTab = await Tab.open(tab.threadId);
    assert.equal(staleTab.waitingAmount, 5);
    const { checkpoint } = staleTab.stream.history.at(-1);
    await tab.submit({}, APPROVE);
    assert.equal(tab.waitingAmount, 7);

    await staleTab.submit({}, { ...APPROVE, checkpoint });
    assert.match(String(staleTab.stream.error), /answered already/);
    assert.deepEqual(paid(), ["5"]);
    await tab.submit({}, APPROVE);
    assert.deepEqual(paid(), ["5", "7"]);
    assert.equal(tab.texts.at(-1), "Paid 5 and Paid 7");
    assert.equal(tab.stream.interrupt, undefined);
  },

  async edit() {
    const tab = await Tab.open();
    await tab.say("first");
    await tab.say("second");
    await tab.say("edited", { checkpoint: tab.about(0).firstSeenState.parent_checkpoint });
    assert.deepEqual(tab.texts, ["edited", "You said edited"]);
    const branches = [0, 1].map((index) => tab.about(index).branchOptions).find(Boolean);
    tab.stream.setBranch(branches[0]);
    await until(() => tab.texts.length === 4);
    assert.equal(tab.texts[2], "second");
  },

  async regenerate() {
    const tab = await Tab.open();
    await tab.say("count");
    const before = tab.texts;
    await tab.submit(undefined, { ...STREAMING, checkpoint: tab.about(-1).firstSeenState.parent_checkpoint });
    assert.equal(tab.texts.length, 2);
    assert.notEqual(tab.texts[1], before[1]);
    assert.equal(tab.about(-1).branchOptions.length, 2);
  },

  async stop() {
    const tab = await Tab.open();
    const saying = tab.say("hold never");
    await until(() => existsSync(`${folder}/at-never`) && tab.threadId && tab.stream.messages.length === 2);
    await tab.stream.stop();
    await saying;
    const [run] = await tab.stream.client.runs.list(tab.threadId);
    await tab.stream.client.runs.join(tab.threadId, run.run_id);
    assert.equal((await tab.stream.client.runs.get(tab.threadId, run.run_id)).status, "interrupted");
    await tab.say("go on");
    assert.equal(tab.texts.at(-1), "You said go on");
  },

  async rejoin() {
    const closed = await Tab.open();
    closed.stream.submit({ messages: [{ type: "human", content: "hold soon" }] }, STREAMING);
    await until(() => existsSync(`${folder}/at-soon`) && closed.threadId && closed.stream.messages.length === 2);
    closed.root.unmount();
    const tab = await Tab.open(closed.threadId);
    await until(() => tab.stream.isLoading);
    writeFileSync(`${folder}/soon`, "");
    await until(() => !tab.stream.isLoading && tab.texts.length === 3);
    assert.deepEqual(tab.texts, ["hold soon", "Held", "Held"]);
    assert.equal(tab.stream.error, undefined);
  },
};

for (const [name, step] of Object.entries(steps)) {
  await step();
  console.log(name);
}
process.exit(0);
