// The frame around any view: isolation from the page, theme, errors, tooltip and the waiting sign.

import type { Context } from "./context";
import { clamp, h, iconButton, replace, save } from "./dom";
import { keepFocusIn } from "./focus";
import { fileName } from "./names";
import { STYLES } from "./styles";
import { FONT, type Theme, theme, watchTheme } from "./theme";
import { Superseded, type Transport } from "./transport";
import { NO_ANSWER, PATIENCE_MS } from "./waiting";

const SLOW_MS = 600;

export class Shell {
  /** A tag of its own, so that the page's rules for `div` cannot reach even the outside. */
  readonly host = document.createElement("nbprofile-view");
  readonly root = h("div", { class: "root", tabindex: -1 });
  readonly banner = h("div", { class: "banner", role: "alert" });
  readonly #tip = h("div", { class: "tip", hidden: true });
  readonly #status = h("div", { class: "status", role: "status", hidden: true });
  readonly #transport: Transport;
  #theme: Theme = theme(false);
  onTheme = () => {};
  /** Opens the comparison with the cell's last run. */
  onCompare = () => {};

  /** `standalone` is a page of its own, with no notebook around it. */
  constructor(transport: Transport, signal: AbortSignal, standalone: boolean) {
    this.#transport = transport;
    // Also on the element, where the tests ask a kernel and a saved page the same things.
    Object.assign(this.host, { transport });
    keepFocusIn(this.root, signal);
    this.host.setAttribute("data-lm-suppress-shortcuts", "true");
    this.host.setAttribute("data-jp-suppress-context-menu", "true");
    // Notebooks listen further up, where A inserts a cell and D D deletes one.
    for (const type of ["keydown", "keypress", "keyup"]) {
      this.host.addEventListener(type, (event) => event.stopPropagation());
    }
    this.host.attachShadow({ mode: "open" }).append(h("style", {}, STYLES), this.root);
    this.root.style.fontFamily = FONT;
    this.root.classList.toggle("standalone", standalone);
    watchTheme(standalone, signal, (next) => {
      this.#theme = next;
      const { dark, slices, ...named } = next;
      this.root.classList.toggle("dark", dark);
      for (const [name, colour] of [...Object.entries(named), ...slices.entries()]) {
        this.root.style.setProperty(`--${name}`, colour);
      }
      this.onTheme();
    });
    const timer = setInterval(() => this.#showWaiting(), 250);
    signal.addEventListener("abort", () => clearInterval(timer));
  }

  fill(...parts: Node[]): void {
    replace(this.root, ...parts, this.#status, this.#tip);
  }

  /** `subject` names what is on show. */
  context(
    signal: AbortSignal,
    subject: string,
    moves: Pick<Context, "go" | "light" | "hasSource">,
  ): Context {
    return {
      transport: this.#transport,
      signal,
      ...moves,
      save: (name, type, content) => save(fileName(subject, name), type, content),
      theme: () => this.#theme,
      report: (error) => this.report(error),
      tip: (at, ...lines) => this.#showTip(at, lines),
    };
  }

  report(error: unknown): void {
    if (error instanceof Superseded) return;
    const text = error instanceof Error ? error.message : String(error);
    if ([...this.banner.children].some((line) => line.textContent === text)) return;
    if (this.banner.children.length > 2) this.banner.firstChild?.remove();
    const line = h("p", {}, h("span", {}, text));
    line.append(iconButton("close", "Dismiss", () => line.remove()));
    this.banner.append(line);
  }

  get isFull(): boolean {
    return this.root.matches(":fullscreen, .standalone, .tall");
  }

  async toggleFullScreen(): Promise<void> {
    try {
      await (this.root.matches(":fullscreen")
        ? document.exitFullscreen()
        : this.root.requestFullscreen());
    } catch {
      // A sandboxed output may not take the screen, but it can grow.
      this.root.classList.toggle("tall");
    }
    this.root.focus({ preventScroll: true });
  }

  #showWaiting(): void {
    const waited = this.#transport.waited();
    this.#status.hidden = waited < SLOW_MS;
    const text = waited < PATIENCE_MS ? "Detail is waiting for the kernel…" : NO_ANSWER;
    if (this.#status.textContent !== text) this.#status.textContent = text;
  }

  #showTip(at: { clientX: number; clientY: number } | null, lines: string[]): void {
    const tip = this.#tip;
    tip.hidden = !at;
    if (!at) return;
    replace(tip, ...lines.filter(Boolean).map((line) => h("div", {}, line)));
    const box = this.root.getBoundingClientRect();
    const [x, y] = [at.clientX - box.left, at.clientY - box.top];
    const top = y + 18 + tip.offsetHeight > box.height ? y - tip.offsetHeight - 8 : y + 18;
    tip.style.transform = `translate(${clamp(x + 12, 0, box.width - tip.offsetWidth - 4)}px, ${top}px)`;
  }
}
