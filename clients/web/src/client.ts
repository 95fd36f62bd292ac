import { createParser } from "eventsource-parser";
import {
  asYadaError,
  backoffMs,
  badResponse,
  type ClientOptions,
  either,
  MAX_EVENT_CHARACTERS,
  parseJson,
  sleep,
  Transport,
  tooLong,
} from "./transport.js";
import type {
  Conversation,
  ConversationPage,
  Decision,
  DecisionResult,
  EventPage,
  NewRun,
  Operation,
  Rating,
  Run,
  RunEvent,
  User,
} from "./types.js";

const MAX_DECISIONS = 200;
/** Three missed heartbeats. A connection that dies without closing shows in no other way. */
const SILENCE_MS = 45_000;
const ENDINGS = ["completed", "failed", "cancelled"];

export interface PageOptions {
  cursor?: string | null;
  limit?: number;
  signal?: AbortSignal;
}

export interface FollowOptions {
  /** The id of the last event already seen. */
  after?: number;
  /** Stops following. The run goes on: `cancel` is what stops it. */
  signal?: AbortSignal;
  onConnection?: (connected: boolean) => void;
}

/** `crypto.randomUUID` is missing from pages served over plain HTTP. */
export const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

const at = (collection: string, id: string) => `${collection}/${encodeURIComponent(id)}`;
const eventsOf = (runId: string, after: number) => `${at("runs", runId)}/events?after=${after}`;
const query = ({ cursor, limit = 50 }: PageOptions) =>
  new URLSearchParams({ limit: `${limit}`, ...(cursor && { cursor }) });

function parseEvent(data: string): RunEvent {
  if (data.length > MAX_EVENT_CHARACTERS) throw tooLong("An event", MAX_EVENT_CHARACTERS);
  try {
    return parseJson(data);
  } catch {
    throw badResponse("An event is not JSON.");
  }
}

/** The service's verbs, for one user. */
export class Client {
  readonly #http: Transport;

  constructor(options: ClientOptions) {
    this.#http = new Transport(options);
  }

  /** The service's time in milliseconds, which is what proposals expire by. */
  now(): number {
    return Date.now() + this.#http.clockSkewMs;
  }

  /** Who is signed in. */
  me(signal?: AbortSignal): Promise<User> {
    return this.#http.json("me", { signal });
  }

  /** Send a message. However often it is tried with one key, there is one run. */
  submit(message: NewRun, key: string = newKey()): Promise<Run> {
    return this.#http.json("runs", { method: "POST", body: message, headers: { "idempotency-key": key } });
  }

  run(id: string, signal?: AbortSignal): Promise<Run> {
    return this.#http.json(at("runs", id), { signal });
  }

  cancel(runId: string): Promise<Run> {
    return this.#post(`${at("runs", runId)}/cancel`, {});
  }

  feedback(runId: string, rating: Rating): Promise<Run> {
    return this.#post(`${at("runs", runId)}/feedback`, { rating });
  }

  operation(id: string): Promise<Operation> {
    return this.#http.json(at("operations", id));
  }

  /** Pass the record that the user was shown: its digest is what they approve. */
  approve({ id, digest }: Pick<Operation, "id" | "digest">): Promise<Operation> {
    return this.#post(`${at("operations", id)}/approve`, { digest });
  }

  deny({ id }: Pick<Operation, "id">, reason?: string): Promise<Operation> {
    return this.#post(`${at("operations", id)}/deny`, { reason });
  }

  /** Many decisions, each with its own result. */
  async decide(decisions: Decision[]): Promise<DecisionResult[]> {
    const results = [];
    for (let start = 0; start < decisions.length; start += MAX_DECISIONS) {
      const body = { decisions: decisions.slice(start, start + MAX_DECISIONS) };
      results.push(...(await this.#post<{ results: DecisionResult[] }>("operations/decisions", body)).results);
    }
    return results;
  }

  /** Most recently used first. */
  conversations(page: PageOptions = {}): Promise<ConversationPage> {
    return this.#http.json(`conversations?${query(page)}`, { signal: page.signal });
  }

  /** Its latest turns, or those before `cursor`. */
  conversation(id: string, page: PageOptions = {}): Promise<Conversation> {
    return this.#http.json(`${at("conversations", id)}?${query(page)}`, { signal: page.signal });
  }

  deleteConversation(id: string): Promise<void> {
    return this.#http.json(at("conversations", id), { method: "DELETE" });
  }

  /** Each of a run's events once, in order, until the run ends. A lost connection is resumed, with backoff. */
  async *events(runId: string, { after = 0, signal, onConnection }: FollowOptions = {}): AsyncGenerator<RunEvent> {
    for (let failures = 0; ; failures++) {
      try {
        for await (const event of this.#stream(runId, after, signal, () => onConnection?.(true))) {
          signal?.throwIfAborted();
          after = event.id;
          failures = 0;
          yield event;
          if (ENDINGS.some((ending) => event.type === `run.${ending}`)) return;
        }
        // A stream also closes cleanly when a node shuts down, and when `after` is past the run's ending.
        const call = { headers: { accept: "application/json" }, signal };
        const rest = await this.#http.json<EventPage>(eventsOf(runId, after), call);
        if (!rest.events.length && ENDINGS.includes(rest.status)) return;
      } catch (cause) {
        signal?.throwIfAborted();
        const error = asYadaError(cause);
        if (!error.transient && error.status !== 429) throw error;
      }
      if (failures) onConnection?.(false); // one drop is routine behind a proxy
      await sleep(backoffMs(failures), signal);
    }
  }

  async *#stream(runId: string, after: number, signal: AbortSignal | undefined, onOpen: () => void) {
    const connection = new AbortController();
    const expectBytes = async <T>(next: Promise<T>) => {
      const timer = setTimeout(() => connection.abort(), SILENCE_MS);
      return next.finally(() => clearTimeout(timer));
    };
    try {
      const call = { headers: { accept: "text/event-stream" }, signal: either(connection.signal, signal) };
      const response = await expectBytes(this.#http.open(eventsOf(runId, after), call));
      const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
      onOpen();
      const events: string[] = [];
      let isTooLong = false;
      const parser = createParser({
        maxBufferSize: MAX_EVENT_CHARACTERS,
        onEvent: ({ data }) => events.push(data),
        onError: ({ type }) => {
          isTooLong ||= type === "max-buffer-size-exceeded";
        },
      });
      while (reader) {
        const { done, value } = await expectBytes(reader.read());
        if (done) return;
        parser.feed(value);
        for (const data of events.splice(0)) yield parseEvent(data);
        if (isTooLong) throw tooLong("An event", MAX_EVENT_CHARACTERS);
      }
    } finally {
      connection.abort();
    }
  }

  #post<T>(path: string, body: unknown): Promise<T> {
    return this.#http.json(path, { method: "POST", body });
  }
}
