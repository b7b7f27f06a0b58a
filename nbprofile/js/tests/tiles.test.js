import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as answered } from "node:timers/promises";
import { Tiles } from "../timeline/tiles";
import { View } from "../timeline/view";

function viewOf(window) {
  const view = new View(1000);
  view.width = 100;
  view.show(window);
  return view;
}

function tileOf({ from, to, pixel, tracks, rows }) {
  return { from, to, bucket: pixel, tracks, rows, sizes: tracks.map(() => 0), counters: [] };
}

function fetching(view, answer = async (fields) => tileOf(fields)) {
  const [asked, errors] = [[], []];
  const ask = (_, fields) => {
    asked.push(fields.tracks);
    return answer(fields);
  };
  const context = { transport: { ask }, report: (error) => errors.push(error) };
  const tiles = new Tiles(context, view, () => {});
  const look = (...tracks) => {
    const rows = tracks.map((track) => [track, 0]);
    tiles.ensure(rows, rows);
    return answered();
  };
  return { tiles, look, asked, errors };
}

test("rows that scroll in beneath a pinned one are fetched", async () => {
  const { look, asked } = fetching(viewOf([400, 500]));
  await look(0, 1, 2);
  await look(0, 3, 4);
  assert.deepEqual(asked, [
    [0, 1, 2],
    [3, 4],
  ]);
});

test("a small move needs no request, and a zoom needs one", async () => {
  const view = viewOf([400, 500]);
  const { look, asked } = fetching(view);
  await look(0);
  view.pan(10);
  await look(0);
  assert.equal(asked.length, 1);
  view.zoom(0.5);
  await look(0);
  assert.equal(asked.length, 2);
});

test("a request that failed is reported once and not repeated", async () => {
  const { look, asked, errors } = fetching(viewOf([0, 10]), () => Promise.reject("refused"));
  await look(0);
  await look(0);
  assert.deepEqual([asked.length, errors], [1, ["refused"]]);
});

test("a coarse tile is drawn only where no fine one reaches", () => {
  const { tiles } = fetching(viewOf([400, 500]));
  const add = (from, to, pixel) =>
    tiles.add(tileOf({ from, to, pixel, tracks: [0], rows: [0] }), pixel);
  add(420, 450, 1);
  add(0, 1000, 10);
  assert.deepEqual(
    tiles.cover([0, 0]).map(([{ tile }, span]) => [tile.bucket, ...span]),
    [
      [1, 420, 450],
      [10, 400, 420],
      [10, 450, 500],
    ],
  );
});

test("zooming keeps the time under the pointer, and the view within the run", () => {
  const view = viewOf([400, 500]);
  view.zoom(0.5, 20);
  assert.deepEqual([view.from, view.to], [410, 460]);
  view.pan(1e6);
  assert.deepEqual([view.from, view.to], [950, 1000]);
  view.zoom(1e6);
  assert.deepEqual([view.from, view.to], [0, 1000]);
});
