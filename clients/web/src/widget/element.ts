import { html, LitElement, nothing, type PropertyValues, unsafeCSS } from "lit";
import { guard } from "lit/directives/guard.js";
import { Chat, type ChatState } from "../chat.js";
import { type ClientOptions, YadaError } from "../transport.js";
import type { Turn } from "../turns.js";
import type { Operation } from "../types.js";
import { Announcer } from "./announcer.js";
import cardStyles from "./card.css";
import { composer, isComposing } from "./composer.js";
import { localeOf } from "./countdown.js";
import { Displays, type RenderDisplay } from "./displays.js";
import { holdFocus, showDialog } from "./focus.js";
import frameStyles from "./frame.css";
import { History } from "./history.js";
import { icon, iconButton } from "./icons.js";
import { onRemembered, recall, remember } from "./memory.js";
import { Scroller } from "./scroller.js";
import { Session } from "./session.js";
import { ENGLISH, explain, type Strings } from "./strings.js";
import threadStyles from "./thread.css";
import { thread } from "./thread.js";
import type { View } from "./view.js";

/** The `detail` of each event. They bubble, and cross shadow roots. */
export interface YadaChatEvents {
  "yada-operation": Operation;
  "yada-run": Turn;
  "yada-conversation": { id: string | null };
  "yada-toggle": { open: boolean };
}

declare global {
  interface HTMLElementTagNameMap {
    "yada-chat": YadaChat;
  }
  interface HTMLElementEventMap extends CustomEvents {}
}
type CustomEvents = { [Name in keyof YadaChatEvents]: CustomEvent<YadaChatEvents[Name]> };

const WATCH_MS = 1000;
const SCRIPT_FOLDER = (globalThis.document?.currentScript as HTMLScriptElement | null)?.src.match(
  /(.*)\/widget\.js/,
)?.[1];

export class YadaChat extends LitElement {
  static override styles = [frameStyles, threadStyles, cardStyles].map(unsafeCSS);
  static override properties = {
    url: {},
    agent: {},
    mode: { reflect: true },
    theme: { reflect: true },
    open: { type: Boolean, reflect: true },
    heading: {},
    imageOrigins: { attribute: "image-origins" },
    suggestions: { type: Array },
    strings: { type: Object },
    page: { type: Object },
    getToken: { attribute: false },
    fetch: { attribute: false },
    renderDisplay: { attribute: false },
  };

  /** The service. By default, where the script came from. */
  url?: string;
  agent?: string;
  mode?: "inline" | "launcher";
  theme?: "auto" | "light" | "dark";
  /** Whether the launcher's panel is shown. */
  open = false;
  heading?: string;
  /** Origins, separated by spaces, from which a reply's images may load. */
  imageOrigins?: string;
  suggestions?: string[];
  strings?: Partial<Strings>;
  /** What the user is looking at, as JSON or a function that gives it. It goes with each message. */
  page?: unknown;
  getToken?: ClientOptions["getToken"];
  fetch?: ClientOptions["fetch"];
  renderDisplay?: RenderDisplay;

  #chat?: Chat;
  #view!: View;
  #state!: ChatState;
  #leave?: () => void;
  #history?: History;
  #draft = "";
  #error?: string;
  #firstTurnDrawn?: string;
  #session = this.#newSession();
  readonly #redraw = () => this.requestUpdate();
  readonly #announcer = new Announcer();
  readonly #displays = new Displays(this);
  readonly #unticked = new Set<string>();
  readonly #scroller = new Scroller(this.#redraw);

  /** Send a message as the user. If it cannot go now, it is left in the text box. */
  async send(text: string): Promise<void> {
    if (!this.#chat) await this.updateComplete;
    this.#history = undefined;
    this.#scroller.toEnd();
    const { signal } = this.#session;
    let wasSent: boolean | undefined;
    await this.#attempt(async () => {
      wasSent = await this.#chat?.send(text, typeof this.page === "function" ? this.page() : this.page);
    });
    if (wasSent || signal.aborted) return;
    this.#setDraft(this.#draft && this.#draft !== text ? `${text}\n${this.#draft}` : text);
  }

  /** Show a stored conversation, or a new one. */
  async openConversation(id: string | null = null): Promise<void> {
    if (!this.#chat) await this.updateComplete;
    this.#history = this.#error = undefined;
    this.#chat?.open(id);
    this.#scroller.toEnd();
    this.#redraw();
  }

  /** Forget all that is shown or unsent. The widget does so by itself when it finds another user signed in. */
  reset(): void {
    this.#session.end();
    this.#session = this.#newSession();
    this.#disconnect();
    this.#setDraft("");
  }

  override focus(options?: FocusOptions): void {
    this.#find(this.#history ? ".history" : "textarea")?.focus(options);
  }

  override connectedCallback(): void {
    super.connectedCallback();
    this.#redraw();
  }

  override disconnectedCallback(): void {
    super.disconnectedCallback();
    this.#find<HTMLDialogElement>("dialog")?.close();
    this.#disconnect();
  }

  /** However fast events arrive, draw once a frame. */
  protected override async scheduleUpdate(): Promise<void> {
    if (this.#chat) await new Promise(requestAnimationFrame);
    super.scheduleUpdate();
  }

  protected override shouldUpdate(): boolean {
    return this.isConnected;
  }

  protected override willUpdate(changed: PropertyValues): void {
    // Frameworks pass a new function at every render, so only the arrival of the first one counts.
    const arrived = (name: string) => changed.has(name) && !changed.get(name);
    if (changed.has("url") || changed.has("agent") || arrived("getToken") || arrived("fetch")) this.#disconnect();
    const chat = this.#chat ?? this.#connect();
    if (changed.has("open") && this.open) void this.#session.check();
    const strings = { ...ENGLISH, ...this.strings };
    const isReworded = changed.has("strings") && JSON.stringify(strings) !== JSON.stringify(this.#view?.strings);
    if (chat === this.#view?.chat && !isReworded && !changed.has("imageOrigins") && !arrived("renderDisplay")) return;
    this.#view = {
      chat,
      strings,
      locale: localeOf(this),
      imageOrigins: this.imageOrigins?.split(/\s+/).map((origin) => origin.replace(/\/$/, "")) ?? [],
      displays: this.#displays,
      unticked: this.#unticked,
      attempt: (action) => this.#attempt(action),
      announce: (text) => this.#announcer.say(text),
      // The second half of a double click would leave a copy in the text box.
      send: (text) => void (chat.getState().sending === text || this.send(text)),
    };
  }

  protected override update(changed: PropertyValues): void {
    const restoreFocus = holdFocus(this);
    const firstTurn = this.#state.turns[0]?.id;
    if (firstTurn !== this.#firstTurnDrawn && !this.#scroller.atEnd)
      this.#scroller.keepPlace(() => super.update(changed));
    else super.update(changed);
    this.#firstTurnDrawn = firstTurn;
    this.#scroller.attach(this.#find(".scroll"));
    restoreFocus();
    showDialog(this, this.open, changed.get("open") !== undefined);
  }

  protected override render() {
    const [view, state, { lapse }] = [this.#view, this.#state, this.#session];
    const history = lapse ? undefined : this.#history;
    const { strings } = view;
    const heading = this.heading ?? strings.heading;
    const isLauncher = this.mode === "launcher";
    const problem = lapse ? explain(strings, lapse) : (this.#error ?? this.#describeProblem());
    const startNew = () => this.openConversation().then(() => this.focus());
    const draw = () => (lapse ? nothing : thread(state, this.suggestions ?? [], view));
    const messages = guard([state, this.suggestions, view, lapse], draw);
    const panel = html`<section class="panel" part="panel" aria-label=${isLauncher ? nothing : heading}>
      <div class="header" part="header"><h2>${heading}</h2>
        ${iconButton("list", strings.conversations, () => this.#toggleHistory(), "", !!history)}
        ${iconButton("plus", strings.newConversation, startNew)}
        ${isLauncher ? iconButton("cross", strings.close, () => this.#toggle(false)) : nothing}</div>
      ${history ? html`<div class="history" tabindex="-1" role="group" aria-label=${strings.conversations}>${history.render(view)}</div>` : nothing}
      <div class="scroll" part="messages" tabindex="0" role="group" aria-label=${strings.messages} ?hidden=${history}>
        <div class="thread ${state.turns.length || state.sending !== null ? "" : "empty"}">${messages}</div></div>
      <div class="footer">
        ${this.#scroller.atEnd || history ? nothing : iconButton("chevron", strings.latest, this.#scroller.toEnd, "latest")}
        ${problem ? html`<p class="problem" part="error">${icon("warning")}<bdi>${problem}</bdi></p>` : nothing}
        ${history || lapse ? nothing : composer(state, this.#draft, (text) => this.#setDraft(text), view)}</div></section>`;
    if (!isLauncher) return html`<div class="root" @keydown=${this.#onKey}>${panel}${this.#announcer.region}</div>`;
    // Outside an open modal dialog a live region is silent, and so it is inside a closed one.
    const [inside, outside] = this.open ? [this.#announcer.region, nothing] : [nothing, this.#announcer.region];
    const needsDecision = !this.open && !lapse && state.turns.at(-1)?.status === "waiting";
    return html`<div class="root" @keydown=${this.#onKey}>
      <button class="launcher primary ${needsDecision ? "attention" : ""}" part="launcher" aria-expanded=${this.open}
        aria-label=${needsDecision ? `${strings.open}: ${strings.proposed}` : strings.open}
        @click=${() => this.#toggle(!this.open)}>${icon(this.open ? "chevron" : "chat")}</button>
      <dialog aria-label=${heading} @cancel=${() => this.#toggle(false)}>${panel}${inside}</dialog>${outside}</div>`;
  }

  #connect(): Chat {
    const url = this.url ?? SCRIPT_FOLDER ?? "";
    const session = this.#session;
    const chat = new Chat(session.connect(url), {
      agent: this.agent,
      onOperation: (operation) => {
        if (!session.lapse) this.#announcer.operation(operation, this.#view.strings);
        this.#emit("yada-operation", operation);
      },
      onRun: (turn) => {
        if (!session.lapse) this.#announcer.run(turn, this.#view.strings);
        this.#emit("yada-run", turn);
      },
    });
    const key = `yada:${url}:${this.agent ?? ""}`;
    this.#chat = chat;
    chat.open(recall(key));
    this.#state = chat.getState();
    const unsubscribe = chat.subscribe((state) => {
      const before = this.#state;
      this.#state = state;
      this.#redraw();
      if (state.problem && !before.problem) this.#announcer.say(this.#describeProblem() ?? "");
      if (state.conversationId === before.conversationId) return;
      this.#displays.clear();
      remember(key, state.conversationId);
      this.#emit("yada-conversation", { id: state.conversationId });
    });
    // A tab with nothing of its own joins the conversation that another one starts.
    const stopJoining = onRemembered(key, (id) => {
      if (!this.#state.conversationId && !this.#state.busy && !this.#draft) chat.open(id);
    });
    const stopWatching = this.#watch(session);
    this.#leave = () => {
      stopWatching();
      stopJoining();
      unsubscribe();
      chat.close();
    };
    return chat;
  }

  #newSession(): Session {
    const onLapseChange = () => {
      const { lapse } = this.#session;
      if (lapse) this.#announcer.say(explain(this.#view.strings, lapse));
      else this.#chat?.refresh();
      this.#error = undefined;
      this.#redraw();
    };
    return new Session(this, onLapseChange, () => this.reset());
  }

  /** Looks out for a change of user. Returns what stops it. */
  #watch(session: Session): () => void {
    const isOpen = () => this.open || this.mode !== "launcher";
    const isOnScreen = () =>
      isOpen() && !!(this.#state.conversationId || this.#draft || this.#history || session.lapse);
    const check = () => isOpen() && session.check();
    const timer = setInterval(() => document.hidden || session.watch(isOnScreen()), WATCH_MS);
    addEventListener("focus", check);
    this.addEventListener("focusin", check);
    if (isOnScreen()) check(); // the element may have been out of the page
    return () => {
      clearInterval(timer);
      removeEventListener("focus", check);
      this.removeEventListener("focusin", check);
    };
  }

  #disconnect(): void {
    this.#leave?.();
    this.#displays.clear();
    this.#chat = this.#leave = this.#history = this.#error = undefined;
  }

  async #attempt(action: () => Promise<unknown>): Promise<void> {
    const { signal } = this.#session;
    this.#error = undefined;
    this.#redraw();
    try {
      await action();
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof YadaError)) return reportError(error);
      if (error.code === "no_token") void this.#session.check();
      this.#error = explain(this.#view.strings, error);
      this.#announcer.say(this.#error);
      this.#redraw();
    }
  }

  #describeProblem(): string | undefined {
    const [{ problem }, { strings }] = [this.#state, this.#view];
    if (!problem) return undefined;
    return problem.transient ? strings.reconnecting : explain(strings, problem);
  }

  #setDraft(text: string): void {
    this.#draft = text;
    this.#redraw();
  }

  async #toggleHistory(): Promise<void> {
    const choose = (id: string) => this.openConversation(id);
    const history = this.#history ? undefined : new History(this.#redraw, choose);
    this.#history = history;
    await this.#attempt(async () => history?.load(this.#view));
  }

  #toggle(open: boolean): void {
    if (open !== this.open) this.#emit("yada-toggle", { open });
    this.open = open;
  }

  #onKey(event: KeyboardEvent): void {
    // To the page, typing here comes from an element that is not a field, which would set off its shortcuts.
    if (event.key?.length === 1 && !event.ctrlKey && !event.metaKey) event.stopPropagation();
    if (event.key !== "Escape" || isComposing(event) || !(this.#history || this.open)) return;
    event.preventDefault();
    if (this.#history) void this.#toggleHistory();
    else this.#toggle(false);
  }

  #find<Found extends HTMLElement>(selector: string): Found | null {
    return this.shadowRoot?.querySelector(selector) ?? null;
  }

  #emit<Name extends keyof YadaChatEvents>(name: Name, detail: YadaChatEvents[Name]): void {
    this.dispatchEvent(new CustomEvent(name, { detail, bubbles: true, composed: true }));
  }
}
