/** Shows a value so that what the user reads is what will be sent. */

import { html } from "lit";

// Controls, format characters, fillers, and every space other than the plain space and the line feed.
const HIDDEN = /(?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/u;
// A run of one hidden character, padding that could push text out of sight, or white space at either end.
const MARKED = new RegExp(`((${HIDDEN.source})\\2*|[ \\n]{5,}|^[ \\n]+|[ \\n]+$)`, "gu");
const JSON_STRING = /"[^"\\]*(?:\\.[^"\\]*)*"/gs;
const MAX_MARKS = 500;
// Both are well above what the service accepts.
const MAX_CHARACTERS = 1_000_000;
const MAX_DEPTH = 64;

/** Whether all of a value can be shown. It gives up as soon as it knows. */
export function canReveal(value: unknown): boolean {
  let room = MAX_CHARACTERS;
  const fits = (each: unknown, depth: number): boolean => {
    room -= typeof each === "string" ? each.length + 1 : 1;
    if (room < 0 || depth > MAX_DEPTH) return false;
    if (typeof each !== "object" || !each) return true;
    return (Array.isArray(each) ? each : Object.entries(each).flat()).every((inner) => fits(inner, depth + 1));
  };
  return fits(value, 0);
}

/** For a warning. Tabs, line ends and the marks inside emoji are everyday text, though they are still marked. */
export function hasHidden(value: unknown): boolean {
  if (typeof value === "object" && value) return Object.entries(value).flat().some(hasHidden);
  return HIDDEN.test(`${value}`.replace(/[\t\r]|(?<=\p{Extended_Pictographic})\ufe0f?\u200d?/gu, ""));
}

export const reveal = (text: string) => draw(tag(text));

/** Puts each mark's name between two NULs. The text keeps none of its own, since they are hidden characters. */
const tag = (text: string) => text.replace(MARKED, (run) => `\0${nameOf(run)}\0`);

function draw(tagged: string): unknown {
  const pieces = tagged.split("\0");
  // A browser takes minutes to lay out a paragraph with many thousands of boxes in it.
  if (pieces.length > 2 * MAX_MARKS + 1)
    return pieces.map((piece, index) => (index % 2 ? `⟦${piece}⟧` : piece)).join("");
  return pieces.map((piece, index) => (index % 2 ? html`<mark dir="ltr">${piece}</mark>` : piece));
}

function nameOf(run: string): string {
  const code = (run.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0");
  const name = HIDDEN.test(run) ? `U+${code}` : run.includes("\n") ? "↵" : "␣";
  const { length } = [...run];
  return length > 1 ? `${name} ×${length}` : name;
}

export function revealValue(value: unknown, empty: string) {
  if (value === null || value === "") return html`<i>${empty}</i>`;
  if (typeof value === "string") return html`<bdi>${reveal(value)}</bdi>`;
  return html`<bdi dir="ltr">${draw(JSON.stringify(value, null, 2).replace(JSON_STRING, tag))}</bdi>`;
}
