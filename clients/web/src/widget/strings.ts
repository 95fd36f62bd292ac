import type { RunError } from "../types.js";

/** Every word that the widget shows or speaks. `{name}` is filled in. */
export const ENGLISH = {
  heading: "Assistant",
  greeting: "How can I help?",
  intro: "Ask a question or request a change. Nothing is changed until you approve it.",
  message: "Message",
  placeholder: "Write a message…",
  withdraws: "Sending a message withdraws what is waiting for approval.",
  send: "Send",
  stop: "Stop",
  retry: "Try again",
  open: "Open the assistant",
  close: "Close the assistant",
  messages: "Messages",
  you: "You said:",
  assistant: "The assistant said:",
  earlier: "Show earlier messages",
  latest: "Go to the latest message",
  copy: "Copy",
  copied: "Copied",
  code: "Code",
  table: "Table",
  image: "Image: {description}",
  unformatted: "This reply is too complex to format.",
  cutShort: "The rest of this reply is too long to show.",
  good: "Good answer",
  bad: "Bad answer",

  conversations: "Conversations",
  newConversation: "New conversation",
  noConversations: "No conversations yet.",
  more: "Show more",
  delete: "Delete",
  deleteNamed: "Delete “{title}”",
  keep: "Keep",
  loading: "Loading…",

  working: "Working…",
  finished: "Reply finished.",
  stopped: "Stopped",
  toolSucceeded: "Finished",
  toolFailed: "Did not work",

  approve: "Approve",
  approveSome: "Approve {count} of {total}",
  deny: "Deny",
  denyAll: "Deny all",
  selectAll: "Select all",
  changes: "{count} changes",
  untickedDenied: "Unticked rows will be denied.",
  before: "Before:",
  after: "After:",
  empty: "empty",
  irreversible: "This cannot be undone.",
  arguments: "Full details",
  hiddenCharacters: "This contains hidden characters, which are marked.",
  tooLarge: "This is too large to show, so it cannot be approved here.",
  expires: "Expires {when}",
  expiring: "About to expire",

  proposed: "Needs your approval",
  approved: "Approved",
  executing: "In progress",
  succeeded: "Done",
  failed: "Failed",
  failedHelp: "The change was not made.",
  denied: "Denied",
  deniedHelp: "Nothing was changed.",
  stale: "Out of date",
  staleHelp: "Nothing was changed, because things are no longer as shown here. Ask again for a new proposal.",
  forbidden: "Not allowed",
  forbiddenHelp: "Nothing was changed, because you do not have permission.",
  expired: "Expired",
  expiredHelp: "Nothing was changed, because the time ran out. Ask again if you still want it.",
  cancelled: "Withdrawn",
  cancelledHelp: "Nothing was changed.",
  unresolved: "Not confirmed",
  unresolvedHelp:
    "This may or may not have happened. Do not repeat it: it is being checked, and the answer will appear here.",

  reconnecting: "Connection lost. Reconnecting…",
  "error.network": "The assistant could not be reached. Check your connection and try again.",
  "error.unauthenticated": "You are signed out. Sign in again to continue.",
  "error.no_token": "Your sign-in could not be checked. Try again.",
  "error.conversation_busy": "The assistant is still working on another message. Send this when it has finished.",
};

/** `error.<code>` replaces the service's own message for any error code. */
export type Strings = typeof ENGLISH & { [key: `error.${string}`]: string | undefined };

export const fill = (text: string, values: Record<string, string | number>) =>
  text.replace(/{(\w+)}/g, (whole, name) => `${values[name] ?? whole}`);

export const explain = (strings: Strings, { code, message }: RunError) => strings[`error.${code}`] ?? message;
