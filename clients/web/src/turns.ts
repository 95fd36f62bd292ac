/** Folds events into turns, live or replayed. Nothing is mutated, and what did not change keeps its identity. */

import { MAX_EVENT_CHARACTERS, tooLong } from "./transport.js";
import type { Operation, Rating, Run, RunError, RunEvent, StoredTurn } from "./types.js";

export interface TextPart {
  kind: "text";
  id: string;
  /** Markdown, from the model. */
  text: string;
  streaming: boolean;
}

export interface ToolPart {
  kind: "tool";
  id: string;
  callId: string;
  tool: string;
  title: string;
  status: "running" | "succeeded" | "failed" | "stopped";
  progress?: string;
  display: unknown[];
}

/** The writes that one reply proposed. */
export interface OperationsPart {
  kind: "operations";
  id: string;
  operations: Operation[];
  /** The latest progress text, by operation id. */
  progress: Record<string, string>;
}

export type Part = TextPart | ToolPart | OperationsPart;

/** One message from the user, and all that came of it. */
export interface Turn {
  /** The run's id. */
  id: string;
  input: string;
  status: Exclude<Run["status"], "queued">;
  parts: Part[];
  error: RunError | null;
  feedback: Rating;
  lastEventId: number;
}

export const isLive = (turn?: Turn) => turn?.status === "running" || turn?.status === "waiting";

export const operationsOf = (turn?: Turn): Operation[] =>
  turn?.parts.filter((part) => part.kind === "operations").flatMap((part) => part.operations) ?? [];

export function newTurn(id: string, input = ""): Turn {
  return { id, input, status: "running", parts: [], error: null, feedback: null, lastEventId: 0 };
}

/** Brings a turn up to date with what the service has stored. */
export function replay({ run, events }: StoredTurn, known = newTurn(run.id)): Turn {
  let turn = run.operations.reduce(withOperation, events.reduce(withEvent, known));
  // A store restored from a backup reuses event ids, so the ending may have looked like a repeat.
  if (isLive(turn) && run.status !== "queued" && run.status !== "running" && run.status !== "waiting") {
    turn = { ...turn, ...end(turn, run.status), error: run.error };
  }
  return turn.feedback === run.feedback ? turn : { ...turn, feedback: run.feedback };
}

export function withEvent(turn: Turn, event: RunEvent): Turn {
  return event.id > turn.lastEventId ? { ...turn, ...changesBy(event, turn), lastEventId: event.id } : turn;
}

const STAGES = ["proposed", "approved", "executing", "unresolved"];
const stageOf = ({ status }: Operation) => (STAGES.includes(status) ? STAGES.indexOf(status) : STAGES.length);

/** An operation only moves forward, so a slow response cannot undo what the stream has already said. */
export function withOperation(turn: Turn, operation: Operation): Turn {
  const part = partWith(turn, operation.id);
  const known = part?.operations.find(({ id }) => id === operation.id);
  if (!part || !known || stageOf(operation) <= stageOf(known)) return turn;
  const operations = part.operations.map((each) => (each === known ? operation : each));
  return { ...turn, parts: put(turn, part, { ...part, operations }) };
}

function changesBy(event: RunEvent, turn: Turn): Partial<Turn> | undefined {
  switch (event.type) {
    case "run.started":
      return { input: event.input };
    case "text.delta":
    case "message": {
      const part = turn.parts.findLast((each): each is TextPart => each.id === event.message_id);
      const streaming = event.type === "text.delta";
      const text = streaming ? (part?.text ?? "") + event.text : event.text;
      if (streaming && text.length > MAX_EVENT_CHARACTERS) throw tooLong("A message", MAX_EVENT_CHARACTERS);
      return { parts: put(turn, part, { kind: "text", id: event.message_id, text, streaming }) };
    }
    case "message.discarded":
      return { parts: turn.parts.filter(({ id }) => id !== event.message_id) };
    case "tool.started": {
      const { id, call_id: callId, tool, title } = event;
      return {
        parts: [...turn.parts, { kind: "tool", id: `${id}`, callId, tool, title, status: "running", display: [] }],
      };
    }
    case "tool.progress": {
      if (!event.operation_id) return changeTool(turn, event.call_id, { progress: event.text });
      const part = partWith(turn, event.operation_id);
      return (
        part && {
          parts: put(turn, part, { ...part, progress: { ...part.progress, [event.operation_id]: event.text } }),
        }
      );
    }
    case "tool.finished":
      return changeTool(turn, event.call_id, { status: event.ok ? "succeeded" : "failed", display: event.display });
    case "operation.updated":
      return {
        parts: partWith(turn, event.operation.id)
          ? withOperation(turn, event.operation).parts
          : propose(turn, event.operation),
        // No event says that a run has resumed: any change to a proposal is what wakes it.
        status: turn.status === "waiting" ? "running" : turn.status,
      };
    case "run.waiting":
      return { status: "waiting" };
    case "run.completed":
      return end(turn, "completed");
    case "run.cancelled":
      return end(turn, "cancelled");
    case "run.failed":
      return { ...end(turn, "failed"), error: event.error };
  }
}

function put({ parts }: Turn, old: Part | undefined, part: Part): Part[] {
  return old ? parts.with(parts.lastIndexOf(old), part) : [...parts, part];
}

function partWith(turn: Turn, operationId: string) {
  return turn.parts.findLast(
    (part): part is OperationsPart =>
      part.kind === "operations" && part.operations.some(({ id }) => id === operationId),
  );
}

/** A reply's proposals are saved together, so they share their time of creation. */
function propose(turn: Turn, operation: Operation): Part[] {
  const last = turn.parts.at(-1);
  if (last?.kind === "operations" && last.operations[0]?.created_at === operation.created_at) {
    return put(turn, last, { ...last, operations: [...last.operations, operation] });
  }
  return [...turn.parts, { kind: "operations", id: operation.id, operations: [operation], progress: {} }];
}

function changeTool(turn: Turn, callId: string, changes: Partial<ToolPart>) {
  const part = turn.parts.findLast((each): each is ToolPart => each.kind === "tool" && each.callId === callId);
  return part && { parts: put(turn, part, { ...part, ...changes }) };
}

function end(turn: Turn, status: Turn["status"]): Partial<Turn> {
  const stop = (part: Part): Part =>
    part.kind === "tool" && part.status === "running" ? { ...part, status: "stopped" } : part;
  return { status, parts: turn.parts.map(stop) };
}
