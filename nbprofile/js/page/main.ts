// The entry point of a saved page.

import { App } from "../app";
import type { Saved } from "../protocol";
import { Shell } from "../shell";
import { fromBase64, revive } from "../transport";
import { SavedTransport } from "./transport";

async function main(): Promise<void> {
  const packed = new Blob([fromBase64(document.getElementById("profile")?.textContent ?? "")]);
  const json = await new Response(
    packed.stream().pipeThrough(new DecompressionStream("gzip")),
  ).json();
  const saved = revive<Saved>(json);
  const shell = new Shell(new SavedTransport(saved), new AbortController().signal, true);
  new App(shell, saved.opening);
  // Until here the static picture has stood in, and it stays if anything above fails.
  document.getElementById("snapshot")?.replaceWith(shell.host);
  shell.root.focus();
}

main();
