/** marked, within bounds. Left alone, it takes minutes or gigabytes over some texts that a model can be led to write. */

import { Lexer, type Token } from "marked";

const MAX_DEPTH = 30;
const MAX_PARAGRAPH_CHARACTERS = 10_000;
const MAX_MS = 1000;
const CELL_COST = 10;

class BoundedLexer extends Lexer {
  #depth = 0;
  /** A short row is filled with cells, and a reference repeats its address, so a result can dwarf its text. */
  #room = 0;
  /** For slow shapes that the other bounds miss. */
  readonly #deadline = performance.now() + MAX_MS;

  override lex(text: string) {
    this.#room = CELL_COST * (text.length + 1000);
    return super.lex(text);
  }

  override blockTokens<Tokens extends Token[]>(text: string, tokens?: Tokens, isClipped?: boolean) {
    return this.#nested(() => super.blockTokens(text, tokens, isClipped)) as Tokens;
  }

  override inline(text: string, tokens?: Token[]) {
    this.#spend(CELL_COST);
    return super.inline(text, tokens);
  }

  override inlineTokens(text: string, tokens: Token[] = []) {
    if (text.length > MAX_PARAGRAPH_CHARACTERS) tokens.push({ type: "plain", raw: text });
    else this.#nested(() => super.inlineTokens(text, tokens));
    for (const token of tokens) if ("href" in token) this.#spend(token.href.length);
    return tokens;
  }

  #nested(read: () => Token[]): Token[] {
    this.#depth++;
    this.#spend(0);
    const tokens = read();
    this.#depth--;
    return tokens;
  }

  #spend(cost: number): void {
    this.#room -= cost;
    if (this.#room < 0 || this.#depth > MAX_DEPTH + 1 || performance.now() > this.#deadline) throw new RangeError();
  }
}

/** The text's blocks, or null if it is past a bound. */
export function lex(text: string): Token[] | null {
  try {
    return new BoundedLexer({ gfm: true, breaks: true }).lex(text);
  } catch {
    return null;
  }
}

/** The reply that is streaming in. The `settled` start of it need not be read again. */
const UNREAD = { text: "", blocks: [] as Token[] | null, settled: [] as Token[], start: "" };
let last = UNREAD;

/** Like `lex`, for a text that has probably grown from the last one. The result may lack its newest hundredth. */
export function lexGrowing(text: string): Token[] | null {
  if (!text.startsWith(last.text)) last = UNREAD;
  let { settled, start } = text.startsWith(last.start) ? last : UNREAD;
  const rest = text.slice(start.length);
  // Reading one long table again for each of its words would take quadratic time.
  const isTooSoon = rest.length > MAX_PARAGRAPH_CHARACTERS && text.length - last.text.length < rest.length / 100;
  if (isTooSoon || !last.blocks) return last.blocks;
  const added = lex(rest);
  const blocks = added && [...settled, ...added];
  // More text can still join the last few: a list, a blank line and "2" become one list with "2. ".
  const kept = blocks?.slice(0, -3) ?? [];
  if (kept.length > settled.length) [settled, start] = [kept, kept.map(({ raw }) => raw).join("")];
  last = { text, blocks, settled, start };
  return blocks;
}
