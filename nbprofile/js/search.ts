import type { Context } from "./context";
import { debounced, h, iconButton } from "./dom";
import { number } from "./format";
import type { Timeline } from "./timeline/timeline";
import { latestOnly } from "./transport";
import type { Mark } from "./types";

interface Found {
  count: number;
  position: number;
  event: number;
}

/** Searches the whole run. Typing lights up the matches, and Enter walks through them. */
export class SearchBox {
  readonly element: HTMLElement;
  readonly #input: HTMLInputElement;
  readonly #count = h("span", { class: "count", role: "status" });
  readonly #latest = latestOnly();
  readonly #context: Context;
  readonly #timeline: Timeline;
  readonly #mark: (mark: Mark | undefined) => void;
  #current?: { text: string; event?: number };

  constructor(context: Context, timeline: Timeline, mark: (mark: Mark | undefined) => void) {
    [this.#context, this.#timeline, this.#mark] = [context, timeline, mark];
    const onkeydown = (event: KeyboardEvent) => {
      if (event.key === "Enter") this.#find(event.shiftKey ? -1 : 1);
      if (event.key !== "Escape") return;
      this.clear();
      timeline.focus();
    };
    const oninput = debounced(() => this.#current?.text !== this.#text && this.#find(0), 250);
    const named = { placeholder: "Search…", "aria-label": "Search", maxlength: 500 };
    this.#input = h("input", { ...named, spellcheck: "false", oninput, onkeydown });
    this.element = h(
      "div",
      { class: "search" },
      this.#input,
      this.#count,
      iconButton("up", "Previous match", () => this.#find(-1)),
      iconButton("down", "Next match", () => this.#find(1)),
    );
  }

  get #text(): string {
    return this.#input.value.trim();
  }

  focus(): void {
    this.#input.select();
    this.#input.focus();
  }

  clear(): void {
    this.#input.value = "";
    this.#find(0);
  }

  async #find(direction: -1 | 0 | 1): Promise<void> {
    const text = this.#text;
    const { transport, report, go } = this.#context;
    if (this.#current?.text !== text) {
      this.#current = { text };
      this.#count.textContent = text && "…";
      this.#mark(text ? { search: text } : undefined);
    }
    const current = this.#current;
    const from = { event: current.event, time: this.#timeline.view.from, backward: direction < 0 };
    try {
      const reply = text
        ? transport.ask<Found>("search", { text, ...from })
        : Promise.resolve(null);
      const found = await this.#latest(reply);
      if (!found) return;
      const total = found.count ? number(found.count) : "none";
      this.#count.textContent =
        direction && found.count ? `${number(found.position)} of ${total}` : total;
      if (!direction || !found.count) return;
      current.event = found.event;
      go({ event: found.event }, { search: text });
    } catch (error) {
      report(error);
    }
  }
}
