// The anywidget entry point. It keeps no state of its own: marimo shares it between widgets.

import { App } from "./app";
import { ComparisonApp } from "./comparison/app";
import { h } from "./dom";
import { rememberInputs } from "./focus";
import { restoreHearing } from "./hearing";
import type { ComparisonOpening, Highlight, RunOpening, Zoom } from "./protocol";
import { Shell } from "./shell";
import { KernelTransport, type Model, revive } from "./transport";

function render({ model, el }: { model: Model; el: HTMLElement }): () => void {
  // It is done before any reply can come. If it fails, the view says that none has come.
  restoreHearing(model).catch(console.warn);
  const life = new AbortController();
  const transport = new KernelTransport(model, life.signal);
  const shell = new Shell(transport, life.signal, false);
  const hideSnapshot = h("style");
  el.append(shell.host, hideSnapshot);
  let app: App | ComparisonApp | undefined;

  const zoom = () => {
    const { window } = model.get("_zoom") as Partial<Zoom>;
    if (window && app instanceof App) app.zoomTo(window);
  };
  const highlight = () => {
    const { turn, count } = model.get("_highlight") as Partial<Highlight>;
    if (turn && app instanceof App) app.highlight(turn, count ?? null);
  };
  const open = () => {
    const [earlier, restoreInputs] = [app, rememberInputs(shell.root)];
    earlier?.dispose();
    try {
      const opening = revive<RunOpening | ComparisonOpening>(model.get("_opening"));
      if (opening.view === "run") transport.begin(opening.turn ?? 0);
      app =
        opening.view === "comparison" ? new ComparisonApp(shell, opening) : new App(shell, opening);
      // Only now that there is something better to look at.
      hideSnapshot.textContent = `.${model.get("_snapshot_class")}{display:none!important}`;
      zoom();
      highlight();
      if (opening.view !== "run" || !(app instanceof App)) return;
      const preview = earlier instanceof App && earlier.previews(opening) ? earlier : undefined;
      if (preview) restoreInputs();
      app.resume(preview).catch((error) => shell.report(error));
    } catch (error) {
      shell.fill(shell.banner);
      shell.report(`nbprofile could not draw this run (${error}). Run the cell again.`);
    }
  };

  shell.onCompare = () => {
    const show = (opening: ComparisonOpening) => {
      app?.dispose();
      app = new ComparisonApp(shell, opening, open);
      shell.root.focus({ preventScroll: true });
    };
    transport
      .ask("compareWithLast", {})
      .then(show)
      .catch((error) => shell.report(error));
  };

  const listeners = Object.entries({ _opening: open, _zoom: zoom, _highlight: highlight });
  for (const [name, listener] of listeners) model.on(`change:${name}`, listener);
  open();
  return () => {
    for (const [name, listener] of listeners) model.off(`change:${name}`, listener);
    app?.dispose();
    life.abort();
  };
}

export default { render };
