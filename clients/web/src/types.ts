import type { components } from "./schema.js";

type Schemas = components["schemas"];

export type User = Schemas["User"];
export type NewRun = Schemas["NewRun"];
export type Run = Schemas["Run"];
export type RunError = Schemas["RunError"];
export type EventPage = Schemas["EventPage"];
export type RunEvent = EventPage["events"][number];
export type Rating = Schemas["Feedback"]["rating"];
export type Operation = Schemas["Operation"];
export type Decision = Schemas["OneDecision"];
export type DecisionResult = Schemas["DecisionResult"];
export type StoredTurn = Schemas["Turn"];
export type Conversation = Schemas["Conversation"];
export type ConversationSummary = Schemas["ConversationSummary"];
export type ConversationPage = Schemas["ConversationPage"];
