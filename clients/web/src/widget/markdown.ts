/** Markdown tokens become templates. No text is ever parsed as HTML. */

import { html, nothing } from "lit";
import { guard } from "lit/directives/guard.js";
import type { MarkedToken, Token, Tokens } from "marked";
import { icon, iconButton } from "./icons.js";
import { lex, lexGrowing } from "./lexer.js";
import { fill } from "./strings.js";
import type { View } from "./view.js";

const MAX_CHARACTERS = 200_000;
const LINK_SCHEMES = ["https:", "http:", "mailto:", "tel:"];
const ENTITIES: Record<string, string> = { amp: "&", lt: "<", gt: ">", quot: '"', apos: "'", nbsp: "\xa0" };

export function markdown(whole: string, streaming: boolean, view: View): unknown {
  const text = whole.slice(0, MAX_CHARACTERS);
  const notice = (words: string) => html`<p class="note">${icon("info")}${words}</p>`;
  const content = guard([text, streaming, view], () => {
    // While text streams in, only the block that grew is drawn again. The end may bring link definitions.
    const blocks = streaming ? lexGrowing(text) : lex(text);
    if (!blocks) return html`${notice(view.strings.unformatted)}<p class="plain">${text}</p>`;
    return blocks.map((block) => guard([block.raw, streaming, view], () => draw(block, view)));
  });
  return [content, whole.length > text.length ? notice(view.strings.cutShort) : nothing];
}

export function copyButton(text: string, view: View) {
  const copy = ({ currentTarget: button }: Event) =>
    view.attempt(async () => {
      await navigator.clipboard.writeText(text);
      view.announce(view.strings.copied);
      (button as Element).animate({ color: "var(--_good)", offset: 0 }, 1500);
    });
  return navigator.clipboard ? iconButton("copy", view.strings.copy, copy) : nothing;
}

const decode = (text: string) =>
  text.replace(/&(amp|lt|gt|quot|apos|nbsp);/g, (whole, name) => ENTITIES[name] ?? whole);

function safeUrl(href: string): URL | undefined {
  const address = decode(href);
  const url = URL.canParse(address, document.baseURI) ? new URL(address, document.baseURI) : undefined;
  return url && LINK_SCHEMES.includes(url.protocol) ? url : undefined;
}

function link(href: string, content: unknown) {
  const url = safeUrl(href)?.href;
  return url ? html`<a href=${url} title=${url} target="_blank" rel="noopener noreferrer">${content}</a>` : content;
}

function draw(any: Token, view: View): unknown {
  if (any.type === "plain") return html`<span class="plain">${any.raw}</span>`;
  const all = (tokens: Token[]) => tokens.map((each) => draw(each, view));
  const token = any as MarkedToken;
  switch (token.type) {
    case "space":
    case "def":
      return nothing;
    case "paragraph":
      return html`<p dir="auto">${all(token.tokens)}</p>`;
    case "heading": // the model does not know the page's outline, so its headings share one level
      return token.text ? html`<h3 dir="auto" class="h${token.depth}">${all(token.tokens)}</h3>` : nothing;
    case "blockquote":
      return html`<blockquote>${all(token.tokens)}</blockquote>`;
    case "list": {
      const items = token.items.map((item) => html`<li>${all(item.tokens)}</li>`);
      return token.ordered
        ? html`<ol dir="auto" start=${token.start}>${items}</ol>`
        : html`<ul dir="auto">${items}</ul>`;
    }
    case "checkbox":
      return token.checked ? "☑ " : "☐ ";
    case "code":
      return html`<div class="code" part="code" dir="ltr"><div>${token.lang?.split(" ")[0]}${copyButton(token.text, view)}</div>
        <pre tabindex="0" role="group" aria-label=${view.strings.code}><code>${token.text}</code></pre></div>`;
    case "table": {
      const cell = ({ header, text, align, tokens }: Tokens.TableCell) =>
        header && text
          ? html`<th class=${align ?? ""}>${all(tokens)}</th>`
          : html`<td class=${align ?? ""}>${all(tokens)}</td>`;
      const row = (cells: Tokens.TableCell[]) => html`<tr>${cells.map(cell)}</tr>`;
      return html`<div class="table" part="table" tabindex="0" role="group" aria-label=${view.strings.table}>
        <table><thead>${row(token.header)}</thead><tbody>${token.rows.map(row)}</tbody></table></div>`;
    }
    case "hr":
      return html`<hr>`;
    case "br":
      return html`<br>`;
    case "strong":
      return html`<strong>${all(token.tokens)}</strong>`;
    case "em":
      return html`<em>${all(token.tokens)}</em>`;
    case "del":
      return html`<del>${all(token.tokens)}</del>`;
    case "codespan":
      return html`<code>${token.text}</code>`;
    case "link":
      return link(token.href, token.text ? all(token.tokens) : token.href);
    case "image": {
      // An address can carry data out, so an image loads only from an origin that the host has listed.
      const url = safeUrl(token.href);
      return url && view.imageOrigins.includes(url.origin)
        ? html`<img referrerpolicy="no-referrer" alt=${token.text} src=${url.href}>`
        : link(token.href, fill(view.strings.image, { description: token.text || (url?.host ?? "") }));
    }
    case "text":
      return token.tokens ? all(token.tokens) : decode(token.text);
    case "escape":
      return token.text;
    default:
      return token.type === "html" && token.block ? html`<p class="plain">${token.raw}</p>` : token.raw;
  }
}
