// A tab's content: whatever blocks the kernel sends for it.

import type { Context } from "../context";
import { h, replace } from "../dom";
import { history } from "../history/history";
import { distinguish } from "../names";
import type { Block } from "../protocol";
import { Tabs } from "../tabs";
import { working } from "../waiting";
import { advice } from "./advice";
import { areaChart, barChart, scatterChart, sharesChart } from "./charts";
import { flame } from "./flame";
import { heatMap } from "./heatmap";
import { layers } from "./layers";
import { Table } from "./table";
import { tree } from "./tree";

export function panel(context: Context, key: string): HTMLElement {
  return awaitedBlocks(context, context.transport.ask("panel", { key }));
}

export function awaitedBlocks(context: Context, reply: Promise<Block[]>): HTMLElement {
  const element = h("div", { class: "blocks" }, working());
  reply
    .then((blocks) => replace(element, ...blocks.map((each) => block(context, each))))
    .catch((error) => replace(element, h("p", { class: "failure", role: "alert" }, error.message)));
  return element;
}

export function block(context: Context, data: Block): HTMLElement {
  switch (data.type) {
    case "table":
      return new Table(context, data).element;
    case "note":
      return h(
        "div",
        { class: "note" },
        data.text && h("p", {}, data.text),
        data.advice && advice(data.advice),
      );
    case "figures": {
      const figures = data.values.map(([label, value]) => h("div", {}, h("b", {}, value), label));
      return h("div", { class: "figures" }, ...figures);
    }
    case "layers":
      return layers(context, data, (each) => block(context, each));
    case "history":
      return history(context, data);
    case "choice": {
      const tabs = new Tabs("Choice", (key) => panel(context, key));
      const labels = distinguish(
        data.options.map(([label]) => label),
        40,
      );
      tabs.offer(data.options.map(([, key], i) => [key, labels[i]]));
      tabs.show(data.options[0][1]);
      return h("div", { class: "choice" }, tabs.list, tabs.body);
    }
    default:
      return h("section", {}, data.title && h("h3", {}, data.title), picture(context, data));
  }
}

function picture(context: Context, data: Block): HTMLElement | undefined {
  if (data.type === "bars") return barChart(context, data);
  if (data.type === "shares") return sharesChart(data);
  if (data.type === "area") return areaChart(context, data);
  if (data.type === "scatter") return scatterChart(context, data);
  if (data.type === "heat") return heatMap(context, data);
  if (data.type === "flame") return flame(context, data);
  return data.type === "tree" ? tree(context, data) : undefined;
}
