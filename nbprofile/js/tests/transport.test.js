import assert from "node:assert/strict";
import { test } from "node:test";
import { KernelTransport, latestOnly, revive } from "../transport";

function connected(views = 1) {
  const listeners = [];
  const model = {
    sent: [],
    on: (_, listener) => listeners.push(listener),
    send: (content) => model.sent.push(content),
    reply(to, content) {
      for (const listener of listeners) listener({ id: model.sent[to].id, ...content }, []);
    },
  };
  const transport = () => new KernelTransport(model, new AbortController().signal);
  return [model, ...Array.from({ length: views }, transport)];
}

test("each view gets its own replies, in whatever order they come", async () => {
  const [model, one, other] = connected(2);
  const replies = [one.ask("panel", {}), other.ask("panel", {}), one.ask("panel", {})];
  for (const i of [2, 1, 0]) model.reply(i, { result: i });
  assert.deepEqual(await Promise.all(replies), [0, 1, 2]);
  assert.equal(one.waited(), 0);
});

test("the kernel's sentence becomes the error", async () => {
  const [model, transport] = connected();
  const reply = transport.ask("panel", {});
  model.reply(0, { error: "No such tab." });
  await assert.rejects(reply, { message: "No such tab." });
});

test("a closed channel fails every open request, saying what to do", async () => {
  const [model, transport] = connected();
  const earlier = transport.ask("panel", {});
  model.send = () => {
    throw new Error("Cannot send");
  };
  const replies = [earlier, transport.ask("panel", {})];
  await Promise.all(replies.map((reply) => assert.rejects(reply, /Run the cell again/)));
  assert.equal(transport.waited(), 0);
});

test("arrays come back from base64, and from buffers at odd offsets", () => {
  const bytes = Uint8Array.of(9, 1, 0, 0, 0, 2, 1, 0, 0);
  const array = ($data) => ({ $type: "int32", $data });
  const buffers = [bytes.subarray(1), new DataView(bytes.buffer, 1)];
  const { found } = revive({ found: [array("AQAAAAIBAAA="), array(0), array(1)] }, buffers);
  assert.deepEqual(found, Array(3).fill(Int32Array.of(1, 258)));
});

test("a reply that a later request has overtaken is dropped", async () => {
  const latest = latestOnly();
  const used = [];
  latest(Promise.resolve("old")).then((each) => used.push(each));
  await latest(Promise.resolve("new")).then((each) => used.push(each));
  assert.deepEqual(used, ["new"]);
});
