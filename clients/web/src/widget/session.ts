import { Client } from "../client.js";
import { asYadaError, type ClientOptions, YadaError } from "../transport.js";
import type { User } from "../types.js";

/** Longer than the chat's own poll, which makes another request needless. */
const QUIET_MS = 20_000;

/** One user's time at the widget. Pages do not announce its end, so the service is asked who is signed in. */
export class Session {
  /** Set while the user cannot be confirmed. They may come back, so what is theirs is hidden and kept. */
  lapse?: YadaError;
  readonly #ending = new AbortController();
  readonly signal = this.#ending.signal;
  #client?: Client;
  #user?: string;
  /** At the last look. It starts unlike any answer, since a sign-out may come before the first. */
  #token: unknown = {};
  #isTokenAtHand = false;
  #isInDoubt = false;
  #requestedAt = 0;

  constructor(
    readonly page: Omit<ClientOptions, "url">,
    readonly onLapseChange: () => void,
    readonly onOtherUser: () => void,
  ) {}

  /** Its requests stop when the session ends, so that nothing one user began goes on as the next. */
  connect(url: string): Client {
    const me = `${url.replace(/\/+$/, "")}/v1/me`;
    this.#client = new Client({
      url,
      getToken: this.page.getToken && ((request) => this.#getToken(request)),
      fetch: async (url, init) => {
        if (url === me || init.method || !this.#user) {
          // With the request's own token, so that the answer is about whoever would act.
          const { authorization } = init.headers as Record<string, string>;
          const headers: HeadersInit = authorization ? { authorization } : {};
          const response = await this.#fetch(me, { ...init, method: undefined, body: undefined, headers });
          if (response.ok) this.#confirm(await response.clone().json());
          if (url === me) return response;
          if (!response.ok) return this.#note(response);
        }
        return this.#note(await this.#fetch(url, init));
      },
    });
    return this.#client;
  }

  end(): void {
    this.#ending.abort(new YadaError("signed_out", "The user has changed.", 403));
  }

  async check(): Promise<void> {
    this.#isInDoubt = false;
    this.#requestedAt = Date.now();
    try {
      await this.#client?.me(this.signal);
    } catch (cause) {
      const error = asYadaError(cause);
      const isRefused = error.status === 401 || error.status === 403 || error.code === "no_token";
      if (isRefused && this.#user) this.#setLapse(error);
    }
  }

  /** Call it often: it costs a request only on a sign of change, or after a quiet spell with something on screen. */
  async watch(isOnScreen: boolean): Promise<void> {
    if (!this.#user) return;
    if (this.#isTokenAtHand) {
      const before = this.#token;
      this.#token = await this.#getToken({ refresh: false }).catch(() => null);
      this.#isInDoubt ||= this.#token !== before;
    }
    if (this.#isInDoubt || (isOnScreen && Date.now() - this.#requestedAt > QUIET_MS)) await this.check();
  }

  async #getToken(request: { refresh: boolean }) {
    const token = (async () => this.page.getToken?.(request))();
    if (!request.refresh) this.#isTokenAtHand = await settlesAtOnce(token);
    return token;
  }

  #fetch(url: string, init: RequestInit): Promise<Response> {
    this.signal.throwIfAborted();
    this.#requestedAt = Date.now();
    return (this.page.fetch ?? fetch)(url, init);
  }

  /** Another user's conversation is a 404. */
  #note(response: Response): Response {
    this.#isInDoubt ||= [401, 403, 404].includes(response.status) === !this.lapse;
    return response;
  }

  #confirm({ tenant, user }: User): void {
    this.signal.throwIfAborted();
    const who = JSON.stringify([tenant, user]);
    this.#user ??= who;
    if (who === this.#user) this.#setLapse(undefined);
    else this.onOtherUser();
  }

  #setLapse(lapse: YadaError | undefined): void {
    if (this.signal.aborted || lapse?.code === this.lapse?.code) return;
    this.lapse = lapse;
    this.onLapseChange();
  }
}

/** No answer from the network can arrive between microtasks. */
async function settlesAtOnce(promise: Promise<unknown>): Promise<boolean> {
  let isSettled = false;
  promise.finally(() => (isSettled = true)).catch(() => {});
  for (let turn = 0; turn < 50; turn++) await null;
  return isSettled;
}
