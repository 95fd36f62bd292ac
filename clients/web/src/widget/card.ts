/** The approval card. Everything on it comes from the stored operation, and nothing from the model's reply. */

import { html, nothing } from "lit";
import { AsyncDirective, directive } from "lit/async-directive.js";
import { guard } from "lit/directives/guard.js";
import type { OperationsPart } from "../turns.js";
import type { Operation } from "../types.js";
import { relativeTime } from "./countdown.js";
import { type Icon, icon } from "./icons.js";
import { canReveal, hasHidden, reveal, revealValue } from "./reveal.js";
import { fill, type Strings } from "./strings.js";
import type { View } from "./view.js";

type Status = Operation["status"];

const LOOKS: Record<Status, [Icon, tone: string]> = {
  proposed: ["clock", "ask"],
  approved: ["spinner", "ask"],
  executing: ["spinner", "ask"],
  succeeded: ["check", "good"],
  failed: ["cross", "bad"],
  forbidden: ["cross", "bad"],
  unresolved: ["warning", "warn"],
  stale: ["warning", "warn"],
  expired: ["clock", "quiet"],
  denied: ["dash", "quiet"],
  cancelled: ["dash", "quiet"],
};

export const helpFor = (status: Status, strings: Strings): string | undefined =>
  strings[`${status}Help` as keyof Strings];

const badge = (status: Status, text: string) =>
  html`<span class="badge ${LOOKS[status][1]}" part="status">${icon(LOOKS[status][0])}${text}</span>`;

const note = (name: Icon, tone: string, text: unknown) =>
  html`<p class="note ${tone}">${icon(name)}<span>${text}</span></p>`;

const canShow = (operation: Operation) => canReveal([operation.arguments, operation.preview]);

/** A directive, so that a tick redraws this card alone. */
class Card extends AsyncDirective {
  #deciding = false;

  render(part: OperationsPart, view: View): unknown {
    const { strings } = view;
    const { operations, progress } = part;
    const first = operations[0] as Operation;
    const isBulk = operations.length > 1;
    const open = operations.filter(({ status }) => status === "proposed");
    const shown = new Set(operations.filter(canShow));
    const isTicked = (each: Operation) => shown.has(each) && !view.unticked.has(each.id);
    const ticked = open.filter(isTicked);
    const summaryOf = (each: Operation) => (shown.has(each) ? each.preview.summary : each.title);
    const title = isBulk ? fill(strings.changes, { count: operations.length }) : summaryOf(first);

    const redraw = () => this.setValue(this.render(part, view));
    const tick = (rows: Operation[]) => (event: Event) => {
      for (const { id } of rows) view.unticked[(event.target as HTMLInputElement).checked ? "delete" : "add"](id);
      redraw();
    };
    const decide = (approve: Operation[]) => async (click: MouseEvent) => {
      // The second half of a double click may land on the next card, which has not been read.
      if (this.#deciding || click.detail > 1) return;
      this.#deciding = true;
      await view.attempt(() => view.chat.decide({ approve, deny: open.filter((each) => !approve.includes(each)) }));
      this.#deciding = false;
    };
    const row = (operation: Operation) => {
      const { status } = operation;
      const summary = html`<bdi>${reveal(summaryOf(operation))}</bdi>`;
      const head =
        status === "proposed"
          ? html`<label><input type="checkbox" .checked=${isTicked(operation)} ?disabled=${!shown.has(operation)} @change=${tick([operation])}>${summary}</label>`
          : html`<div class="result">${summary}${badge(status, strings[status])}</div>`;
      return html`<li part="card-row">${head}${body(operation, progress[operation.id], view)}</li>`;
    };

    const content = isBulk
      ? html`${
          open.length
            ? html`<label class="all"><input type="checkbox" .checked=${ticked.length === open.length}
                .indeterminate=${ticked.length > 0 && ticked.length < open.length} @change=${tick(open)}>${strings.selectAll}</label>`
            : nothing
        }<ul class="rows">${operations.map(row)}</ul>`
      : body(first, progress[first.id], view);
    const actions = html`<div class="actions">
      <span>${isBulk && ticked.length < open.length ? strings.untickedDenied : ""}</span>
      <button class="button" part="button deny" @click=${decide([])}>${isBulk ? strings.denyAll : strings.deny}</button>
      <button class="button primary" part="button approve" ?disabled=${!ticked.length} @click=${decide(ticked)}>${
        isBulk ? fill(strings.approveSome, { count: ticked.length, total: open.length }) : strings.approve
      }</button></div>`;

    return html`<div class="card ${open.length ? "open" : ""}" part="card" role="group" tabindex="-1" aria-label=${title}>
      <div class="top">${tally(operations, strings)}${open.length ? timeLeft(first, view) : nothing}</div>
      <h3><bdi>${reveal(title)}</bdi></h3>${content}${open.length ? actions : nothing}</div>`;
  }
}

export const card = directive(Card);

function tally(operations: Operation[], strings: Strings) {
  const statuses = [...new Set(operations.map(({ status }) => status))];
  const count = (status: Status) => operations.filter((each) => each.status === status).length;
  return statuses.map((status) => badge(status, strings[status] + (statuses.length > 1 ? ` · ${count(status)}` : "")));
}

/** Only the service decides that the time is up: this device's clock never takes the buttons away. */
function timeLeft({ expires_at }: Operation, { chat, strings, locale }: View) {
  const describe = () => {
    const seconds = (Date.parse(expires_at) - chat.client.now()) / 1000;
    return seconds < 1 ? strings.expiring : fill(strings.expires, { when: relativeTime(seconds, locale) });
  };
  return html`<yada-countdown .describe=${describe}></yada-countdown>`;
}

function body(operation: Operation, progress: string | undefined, view: View) {
  return guard([operation, progress, view], () => {
    const { strings } = view;
    const { id, tool, status, preview, message, display } = operation;
    const isOpen = status === "proposed";
    if (!canShow(operation)) return html`<div class="body">${note("warning", "warn", strings.tooLarge)}</div>`;
    const isSuspect = hasHidden([operation.arguments, preview]);
    // A summary may leave out what matters, such as an amount, so with no changes the arguments cannot be folded away.
    const isBare = !preview.changes.length;
    const value = (each: unknown) => revealValue(each, strings.empty);
    const help = helpFor(status, strings);

    const changes = preview.changes.map(
      ({ label, before, after }) => html`<dt>${reveal(label)}</dt><dd>
        <span class="before"><span class="hidden">${strings.before} </span>${value(before)}</span>${icon("arrow")}
        <span class="after"><span class="hidden">${strings.after} </span>${value(after)}</span></dd>`,
    );
    const given = Object.entries(operation.arguments).map(
      ([name, each]) => html`<dt>${reveal(name)}</dt><dd>${value(each)}</dd>`,
    );
    const details = html`<div class="arguments"><code>${tool}</code>${given.length ? html`<dl>${given}</dl>` : nothing}</div>`;
    return html`<div class="body">
      ${changes.length ? html`<dl class="changes">${changes}</dl>` : nothing}
      ${isOpen || !help || status === "unresolved" ? preview.effects.map((effect) => note("info", "", reveal(effect))) : nothing}
      ${isOpen && preview.irreversible ? note("warning", "bad", strings.irreversible) : nothing}
      ${isOpen && isSuspect ? note("warning", "warn", strings.hiddenCharacters) : nothing}
      ${status === "executing" && progress ? html`<p class="outcome">${progress}</p>` : nothing}
      ${help ? html`<p class="outcome ${LOOKS[status][1]}">${help}${message ? html` <bdi>${message}</bdi>` : nothing}</p>` : nothing}
      ${isBare ? details : html`<details ?open=${isSuspect}><summary>${strings.arguments}${icon("chevron")}</summary>${details}</details>`}
      ${view.displays.slot(id, tool, display)}</div>`;
  });
}
