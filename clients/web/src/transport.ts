/** Requests to the service: the token, the errors and the retries. */

export interface ClientOptions {
  /** Where the service is, such as `https://example.com/assistant` or `/assistant`. */
  url: string;
  /** Gives the bearer token. It is asked before each request, and with `refresh` when the service refuses one. */
  getToken?: (request: { refresh: boolean }) => string | null | undefined | Promise<string | null | undefined>;
  /** Replaces `fetch`, to add a header or to send cookies to another origin. */
  fetch?: (url: string, init: RequestInit) => Promise<Response>;
}

/** A refusal by the service, with its stable `code`. Else `network`, with status 0, or `bad_response`. */
export class YadaError extends Error {
  override name = "YadaError";

  constructor(
    readonly code: string,
    message: string,
    readonly status = 0,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }

  /** The request may or may not have had its effect, and trying again may work. */
  get transient(): boolean {
    return this.status === 0 || this.status === 408 || this.status >= 500;
  }
}

export const asYadaError = (cause: unknown): YadaError =>
  cause instanceof YadaError ? cause : new YadaError("network", "The service could not be reached.", 0, { cause });

/** Asking again would bring the same, so it is not transient. */
export const badResponse = (fault: string) =>
  new YadaError("bad_response", `${fault} Check the service's URL and any proxy.`, 200);

export const tooLong = (what: string, limit: number) =>
  badResponse(`${what} is over ${limit / 1e6} million characters.`);

export const MAX_EVENT_CHARACTERS = 4_000_000;
const MAX_REPLY_CHARACTERS = 64_000_000;
const MAX_PROBLEM_CHARACTERS = 64_000;
const ATTEMPTS = 4;
const REQUEST_MS = 30_000;

/** Doubles from a quarter of a second. The jitter keeps a restarted service from meeting all its clients at once. */
export const backoffMs = (failures: number, maxMs = 10_000) =>
  Math.min(250 * 2 ** failures, maxMs) * (0.75 + Math.random() / 4);

/** Ends early, without an error, when the signal aborts. */
export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, signal?.aborted ? 0 : ms);
    signal?.addEventListener("abort", wake);
  });
}

export const either = (one: AbortSignal, other?: AbortSignal) => (other ? AbortSignal.any([one, other]) : one);

// Matching a whole string would overflow the stack on a long one, and take quadratic time on one that is not closed.
const ESCAPE_QUOTE_OR_NUMBER = /\\.|"|-?\d[\d.eE+-]*/g;

/** An integer too large for a number becomes a string, or a card would show another id than the one approved. */
export function parseJson<T>(text: string): T {
  let [exact, copied, isInString] = ["", 0, false];
  for (const { 0: token, index } of /\d{16}/.test(text) ? text.matchAll(ESCAPE_QUOTE_OR_NUMBER) : []) {
    if (token === '"') isInString = !isInString;
    if (isInString || !/^-?\d+$/.test(token) || Number.isSafeInteger(+token)) continue;
    exact += `${text.slice(copied, index)}"${token}"`;
    copied = index + token.length;
  }
  return JSON.parse(exact + text.slice(copied));
}

async function readJson<T>({ body }: Response, limit: number): Promise<T> {
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  while (reader) {
    const { done, value } = await reader.read();
    if (done) break;
    text += value;
    if (text.length > limit) {
      reader.cancel().catch(() => {});
      throw tooLong("A reply", limit);
    }
  }
  return parseJson(text);
}

export interface Call {
  method?: "POST" | "DELETE";
  body?: unknown;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

export class Transport {
  /** How far the service's clock is ahead of this device's. */
  clockSkewMs = 0;
  readonly #options: ClientOptions;
  /** Only while `getToken` is at work. A token kept longer would go on acting for a user who has signed out. */
  #asking?: Promise<string | null | undefined>;
  #lastRefresh?: Promise<string | null | undefined>;

  constructor(options: ClientOptions) {
    this.#options = options;
  }

  /** Every route is safe to repeat, so one that gets no clear answer is tried again. */
  async json<T>(path: string, call: Call = {}): Promise<T> {
    for (let attempt = 1; ; attempt++) {
      try {
        const response = await this.open(path, {
          ...call,
          signal: either(AbortSignal.timeout(REQUEST_MS), call.signal),
        });
        return response.status === 204 ? (undefined as T) : await readJson(response, MAX_REPLY_CHARACTERS);
      } catch (cause) {
        call.signal?.throwIfAborted();
        const error = asYadaError(cause);
        if (!error.transient || attempt === ATTEMPTS) throw error;
        await sleep(backoffMs(attempt), call.signal);
      }
    }
  }

  /** One request, repeated only to refresh the token. */
  async open(path: string, call: Call): Promise<Response> {
    const refreshBefore = this.#lastRefresh;
    let response = await this.#send(path, call, await (this.#asking ?? this.#askForToken(false)));
    if (response.status === 401 && this.#options.getToken) {
      // Requests that were refused together share one refresh.
      if (this.#lastRefresh === refreshBefore) this.#lastRefresh = this.#askForToken(true);
      response = await this.#send(path, call, await this.#lastRefresh);
    }
    const date = Date.parse(response.headers.get("date") ?? "");
    if (date) this.clockSkewMs = date - Date.now();
    if (response.ok) return response;
    // A proxy's error page is not JSON.
    const problem = await readJson<Record<string, string>>(response, MAX_PROBLEM_CHARACTERS).catch(() => null);
    const { status } = response;
    throw new YadaError(problem?.code ?? "http_error", problem?.detail ?? `The service answered ${status}.`, status);
  }

  #askForToken(refresh: boolean) {
    this.#asking = Promise.resolve()
      .then(() => this.#options.getToken?.({ refresh }))
      .catch((cause) => {
        throw new YadaError("no_token", "getToken failed.", 0, { cause });
      })
      .finally(() => {
        this.#asking = undefined;
      });
    return this.#asking;
  }

  #send(path: string, { method, body, headers, signal }: Call, token?: string | null) {
    const { url, fetch: send = fetch } = this.#options;
    return send(`${url.replace(/\/+$/, "")}/v1/${path}`, {
      method,
      signal,
      cache: "no-store",
      body: body === undefined ? undefined : JSON.stringify(body),
      headers: {
        ...(body !== undefined && { "content-type": "application/json" }),
        ...(token && { authorization: `Bearer ${token}` }),
        ...headers,
      },
    });
  }
}
