import { type Client, newKey } from "./client.js";
import { asYadaError, backoffMs, either, sleep, YadaError } from "./transport.js";
import { isLive, newTurn, operationsOf, replay, type Turn, withEvent, withOperation } from "./turns.js";
import type { Conversation, Decision, NewRun, Operation, Rating } from "./types.js";

const IDLE_POLL_MS = 15_000;
const MAX_UNRESOLVED_POLL_MS = 30_000;

export interface ChatState {
  /** Null until the first message of a new conversation is accepted. */
  conversationId: string | null;
  /** Oldest first. */
  turns: readonly Turn[];
  hasEarlier: boolean;
  loading: boolean;
  /** A message on its way to the service. */
  sending: string | null;
  /** Whether a message would be refused now. */
  busy: boolean;
  /** Why the conversation is not being kept up to date. It clears itself when an attempt works. */
  problem: YadaError | null;
}

export interface ChatOptions {
  /** The agent for new conversations. */
  agent?: string;
  /** Called when an operation appears or changes status, but not for history being loaded. */
  onOperation?: (operation: Operation) => void;
  /** Likewise for a run. */
  onRun?: (turn: Turn) => void;
}

const EMPTY: ChatState = {
  conversationId: null,
  turns: [],
  hasEarlier: false,
  loading: false,
  sending: null,
  busy: false,
  problem: null,
};

const isHidden = () => globalThis.document?.hidden;

/** One conversation at a time, kept up to date as an immutable state. Actions reject with a `YadaError`. */
export class Chat {
  #state = EMPTY;
  readonly #listeners = new Set<(state: ChatState) => void>();
  /** Aborted on leaving the conversation. */
  #visit = new AbortController();
  /** Aborted to make the watcher look again at once. */
  #pass = new AbortController();
  #tabs?: BroadcastChannel;
  #cursor: string | null = null;
  /** A message whose fate is unknown. Sending its text again repeats the same request. */
  #unconfirmed?: { message: NewRun; key: string };
  readonly #polled = new Set<string>();

  constructor(
    readonly client: Client,
    readonly options: ChatOptions = {},
  ) {}

  getState = (): ChatState => this.#state;

  /** Calls the listener now and on every change. This suits Svelte's stores and React's `useSyncExternalStore`. */
  subscribe = (listener: (state: ChatState) => void): (() => void) => {
    this.#listeners.add(listener);
    listener(this.#state);
    return () => void this.#listeners.delete(listener);
  };

  /** Show a stored conversation, or a new one for null. One that is gone, or another user's, becomes a new one. */
  open(conversationId: string | null): void {
    this.close();
    this.#visit = new AbortController();
    this.#unconfirmed = undefined;
    this.#set({ ...EMPTY, conversationId, loading: conversationId !== null });
    if (conversationId) void this.#watch(conversationId, this.#visit.signal);
  }

  /** Stop all requests in the background. Runs go on, and `open` starts again. */
  close(): void {
    this.#visit.abort();
    this.#tabs?.close();
    this.#tabs = undefined;
    this.#polled.clear();
  }

  /** Look for changes now. */
  refresh = (): void => this.#pass.abort();

  /** Resolves to false, with nothing sent, while the chat is busy. `page` is what the user is looking at. */
  async send(input: string, page?: unknown): Promise<boolean> {
    const { conversationId, busy } = this.#state;
    if (busy) return false;
    const { signal } = this.#visit;
    const target = conversationId ? { conversation_id: conversationId } : { agent: this.options.agent };
    if (this.#unconfirmed?.message.input !== input) {
      this.#unconfirmed = { message: { input, page, ...target }, key: newKey() };
    }
    this.#set({ sending: input });
    try {
      const run = await this.client.submit(this.#unconfirmed.message, this.#unconfirmed.key);
      if (signal.aborted) return true;
      this.#unconfirmed = undefined;
      const turns = this.#turn(run.id) ? this.#state.turns : [...this.#state.turns, newTurn(run.id, input)];
      this.#advance(turns, { conversationId: run.conversation_id, sending: null });
      if (!conversationId) void this.#watch(run.conversation_id, signal);
      this.#tabs?.postMessage(null);
      return true;
    } catch (error) {
      if (signal.aborted) throw error;
      const { transient, status } = asYadaError(error);
      // These refusals say nothing of whether an earlier attempt arrived.
      if (!transient && status >= 400 && status !== 401 && status !== 429) this.#unconfirmed = undefined;
      this.#set({ sending: null });
      throw error;
    } finally {
      this.refresh();
    }
  }

  /** Cancel the live run. A write in flight gets its outcome first. */
  async stop(): Promise<void> {
    const turn = this.#state.turns.at(-1);
    if (turn && isLive(turn)) await this.client.cancel(turn.id);
  }

  /** Approve some of the operations shown and deny others. One that can no longer be decided shows its true status. */
  async decide({ approve = [], deny = [] }: { approve?: Operation[]; deny?: Operation[] }): Promise<void> {
    const results = await this.client.decide([
      ...approve.map(({ id, digest }): Decision => ({ id, digest, decision: "approve" })),
      ...deny.map(({ id }): Decision => ({ id, decision: "deny" })),
    ]);
    for (const { operation } of results) {
      if (operation) this.#change(operation.run_id, (turn) => withOperation(turn, operation));
    }
    this.#tabs?.postMessage(null);
    const refusal = results.find(({ error, operation }) => error && (operation?.status ?? "proposed") === "proposed");
    if (!refusal?.error) return;
    this.refresh(); // the conversation may be gone, or another user's by now
    throw new YadaError(refusal.error.code, refusal.error.message, 409);
  }

  async rate(runId: string, rating: Rating): Promise<void> {
    const { feedback } = await this.client.feedback(runId, rating);
    this.#change(runId, (turn) => ({ ...turn, feedback }));
    this.refresh(); // a copy of the conversation that is on its way would bring the old rating back
  }

  async loadEarlier(): Promise<void> {
    const [{ conversationId }, cursor, { signal }] = [this.#state, this.#cursor, this.#visit];
    if (!conversationId || !cursor) return;
    const page = await this.client.conversation(conversationId, { cursor });
    if (signal.aborted || cursor !== this.#cursor) return;
    this.#cursor = page.next_cursor;
    this.#set({ turns: [...page.turns.map((each) => replay(each)), ...this.#state.turns], hasEarlier: !!this.#cursor });
  }

  /** Catches up, then follows the live run or waits for a sign of a new one, for as long as the visit lasts. */
  async #watch(id: string, visit: AbortSignal): Promise<void> {
    this.#tabs = new BroadcastChannel(`yada:${id}`);
    this.#tabs.onmessage = this.refresh;
    globalThis.document?.addEventListener("visibilitychange", this.refresh, { signal: visit });
    globalThis.addEventListener?.("online", this.refresh, { signal: visit });
    while (!visit.aborted) {
      this.#pass = new AbortController();
      const signal = either(this.#pass.signal, visit);
      try {
        await this.#catchUp(id, signal);
        if (!(await this.#follow(signal))) await sleep(IDLE_POLL_MS * (isHidden() ? 8 : 1), signal);
      } catch (cause) {
        if (signal.aborted) continue;
        const problem = asYadaError(cause);
        if (problem.code === "not_found") return this.open(null);
        this.#set({ problem });
        await sleep(problem.transient ? backoffMs(3) : IDLE_POLL_MS, signal);
      }
    }
  }

  async #catchUp(id: string, signal: AbortSignal): Promise<void> {
    // Two turns are enough to tell that none was missed, and to learn how a new message ended the one before it.
    let page: Conversation | undefined;
    if (!this.#state.loading) page = await this.client.conversation(id, { limit: 2, signal });
    if (!page?.turns.every(({ run }) => this.#turn(run.id))) page = await this.client.conversation(id, { signal });
    signal.throwIfAborted();
    const { turns: known, loading } = this.#state;
    const overlap = known.findIndex((turn) => turn.id === page.turns[0]?.run.id);
    if (overlap <= 0) this.#cursor = page.next_cursor;
    const latest = page.turns.map((each) => replay(each, this.#turn(each.run.id)));
    const turns = [...known.slice(0, Math.max(overlap, 0)), ...latest];
    const changes = { hasEarlier: !!this.#cursor, loading: false, problem: null };
    if (loading) this.#set({ ...changes, turns });
    else this.#advance(turns, changes);
  }

  async #follow(signal: AbortSignal): Promise<boolean> {
    const live = this.#state.turns.at(-1);
    // A browser has six HTTP/1.1 connections to a host, which forgotten tabs with a proposal must not use up.
    const mayRest = () => isHidden() && this.#state.turns.at(-1)?.status === "waiting";
    if (!live || !isLive(live) || mayRest()) return false;
    const onConnection = (connected: boolean) => this.#set({ problem: connected ? null : asYadaError(undefined) });
    for await (const event of this.client.events(live.id, { after: live.lastEventId, signal, onConnection })) {
      this.#change(live.id, (turn) => withEvent(turn, event));
      if (mayRest()) break;
    }
    return true;
  }

  /** A receipt or an operator may settle an operation long after its run's stream has closed. */
  async #pollUnresolved(runId: string, signal: AbortSignal): Promise<void> {
    this.#polled.add(runId);
    for (let polls = 2; hasUnresolved(this.#turn(runId)); polls++) {
      await sleep(backoffMs(polls, MAX_UNRESOLVED_POLL_MS), signal);
      const run = await this.client.run(runId, signal).catch(() => null); // the watcher reports what is wrong
      if (signal.aborted) return;
      if (run) this.#change(runId, (turn) => run.operations.reduce(withOperation, turn));
    }
    this.#polled.delete(runId);
  }

  #turn(id: string): Turn | undefined {
    return this.#state.turns.findLast((turn) => turn.id === id);
  }

  #change(id: string, change: (turn: Turn) => Turn): void {
    const { turns } = this.#state;
    const index = turns.findLastIndex((turn) => turn.id === id);
    const before = turns[index];
    const turn = before && change(before);
    if (!turn || turn === before) return;
    this.#set({ turns: turns.with(index, turn) }, [turn]); // each word of a reply comes here, so it visits no other turn
    this.#report(turn, before);
  }

  /** Sets turns that hold news, and reports it. */
  #advance(turns: readonly Turn[], changes?: Partial<ChatState>): void {
    const known = this.#state.turns;
    const byId = new Map(known.map((turn) => [turn.id, turn]));
    const news = turns.filter((turn, index) => turn !== known[index]);
    this.#set({ ...changes, turns: news.length ? turns : known }, news);
    for (const turn of news) this.#report(turn, byId.get(turn.id));
  }

  #report(turn: Turn, before?: Turn): void {
    const statuses = new Map(operationsOf(before).map(({ id, status }) => [id, status]));
    for (const operation of operationsOf(turn)) {
      if (operation.status !== statuses.get(operation.id)) notify(this.options.onOperation, operation);
    }
    if (turn.status !== before?.status) notify(this.options.onRun, turn);
  }

  #set(changes: Partial<ChatState>, changedTurns = changes.turns ?? []): void {
    const before = this.#state;
    if (Object.entries(changes).every(([key, value]) => before[key as keyof ChatState] === value)) return;
    const state = { ...before, ...changes };
    state.busy = state.loading || state.sending !== null || state.turns.at(-1)?.status === "running";
    this.#state = state;
    for (const turn of changedTurns) {
      if (hasUnresolved(turn) && !this.#polled.has(turn.id)) void this.#pollUnresolved(turn.id, this.#visit.signal);
    }
    for (const listener of this.#listeners) notify(listener, state);
  }
}

const hasUnresolved = (turn?: Turn) => operationsOf(turn).some(({ status }) => status === "unresolved");

/** The application's own mistake must not look like a lost connection. */
function notify<T>(listener: ((value: T) => void) | undefined, value: T): void {
  try {
    listener?.(value);
  } catch (error) {
    console.error(error);
  }
}
