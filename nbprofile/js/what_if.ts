// What the steps would gain if the selected events were quicker, or a finding were cured.

import type { Context } from "./context";
import { button, h, replace } from "./dom";
import { number } from "./format";
import type { GetExpression, RowMark, SelectLine } from "./protocol";
import { type Fields, latestOnly } from "./transport";
import { working } from "./waiting";

export type Selected = GetExpression["selection"] | SelectLine;
type Option = [label: string, question: Fields<"whatIf">];

/** It is closed until asked for, since a replay of a large run holds up the timeline's requests. */
export class WhatIf {
  readonly element: HTMLElement;
  readonly toggle: HTMLButtonElement;
  readonly #context: Context;
  readonly #chooser = h("select", { "aria-label": "What to speed up" });
  readonly #verb = h("span");
  readonly #answer = h("div", { class: "answer", role: "status" });
  readonly #latest = latestOnly();
  #options: Option[] = [];
  #finding?: number;
  #row?: RowMark;
  #selected?: Selected;
  #isOpen = false;
  #prefersName = false;
  #asked = "";

  constructor(context: Context) {
    this.#context = context;
    const flip = () => {
      this.#isOpen = !this.#isOpen;
      this.#ask();
    };
    this.toggle = button("What if…", flip, { title: "What would the steps gain without this?" });
    this.#chooser.addEventListener("change", () => {
      this.#prefersName = Boolean(this.#options[this.#chooser.selectedIndex][1].byName);
      this.#ask();
    });
    const question = h("label", {}, "If ", this.#chooser, this.#verb);
    this.element = h("div", { class: "what-if" }, question, this.#answer);
    this.#offer();
  }

  setRow(row: RowMark | undefined): void {
    this.#row = row;
    this.#offer();
  }

  /** The finding whose row or headline led to the selection. */
  setFinding(finding: number | undefined): void {
    this.#finding = finding;
    this.#offer();
  }

  setSelected(selected: Selected | undefined): void {
    this.#selected = selected;
    this.#offer();
  }

  #offer(): void {
    const subject = this.#selected;
    const options: Option[] = [];
    if (this.#finding !== undefined) options.push(["this finding", { finding: this.#finding }]);
    else if (subject?.op === "selectLine") options.push(["this line", { subject }]);
    else if (this.#row) {
      const { table, row } = this.#row;
      options.push(["the row's events", { subject: { op: "selectRow", table, row } }]);
    }
    if (subject?.op === "selectArea") options.push(["the events in this area", { subject }]);
    if (subject?.op === "selectEvent") {
      options.push(["this event", { subject }], ["all of this name", { subject, byName: true }]);
    }
    this.#options = this.#context.transport.hasKernel ? options : [];
    const takesName = this.#prefersName && !this.#row && this.#finding === undefined;
    const choices = options.map(([label, { byName }]) =>
      h("option", { selected: takesName && byName }, label),
    );
    replace(this.#chooser, ...choices);
    this.#ask();
  }

  #ask(): void {
    this.toggle.hidden = !this.#options.length;
    this.toggle.setAttribute("aria-pressed", `${this.#isOpen}`);
    this.element.hidden = this.toggle.hidden || !this.#isOpen;
    if (this.element.hidden) return;
    const [, question] = this.#options[this.#chooser.selectedIndex];
    this.#verb.textContent = question.subject ? " took" : " were";
    if (JSON.stringify(question) === this.#asked) return;
    this.#asked = JSON.stringify(question);
    replace(this.#answer, working("Replaying the steps…"));
    this.#latest(this.#context.transport.ask("whatIf", question)).then(
      ({ count, outcomes, note }) =>
        replace(
          this.#answer,
          ...outcomes.map(([change, gain]) => h("span", {}, `${change}: `, h("b", {}, gain))),
          h("span", { class: "muted" }, count > 1 && `${number(count)} events. `, note),
        ),
      (error) => {
        this.#asked = "";
        replace(this.#answer, h("span", { class: "failure" }, error.message));
      },
    );
  }
}
