import bar from "./bar.css";
import base from "./base.css";
import charts from "./charts.css";
import dock from "./dock.css";
import flame from "./flame.css";
import graph from "./graph.css";
import header from "./header.css";
import history from "./history.css";
import messages from "./messages.css";
import panels from "./panels.css";
import popups from "./popups.css";
import source from "./source.css";
import table from "./table.css";
import timeline from "./timeline.css";
import tree from "./tree.css";

/** In this order, since later rules win. */
export const STYLES = [
  base,
  header,
  popups,
  bar,
  messages,
  panels,
  timeline,
  dock,
  table,
  charts,
  flame,
  tree,
  graph,
  source,
  history,
].join("");
