import type { Chat } from "../chat.js";
import type { Displays } from "./displays.js";
import type { Strings } from "./strings.js";

/** What templates need from the element. A new one redraws every turn. */
export interface View {
  chat: Chat;
  strings: Strings;
  locale: string | undefined;
  imageOrigins: string[];
  displays: Displays;
  /** Ids of operations. A card that is hidden and drawn again must not come back with them ticked. */
  unticked: Set<string>;
  /** Runs an action of the user's, and shows its error if it fails. */
  attempt(action: () => Promise<unknown>): Promise<void>;
  announce(text: string): void;
  send(text: string): void;
}
