const $ = (id) => document.getElementById(id);
const chat = document.querySelector("yada-chat");

const PIPELINE = ["applied", "screening", "interview", "offer"];
const APPLICANT = ["Where does my application stand?", "Which jobs are open?", "Move me to offer", "Withdraw my application"];
const SUGGESTIONS = {
  ann: ["Who is in screening?", "Move Kim Park to interview", "Move everyone in applied to screening", "Move Ravi Nair to offer", "Read Sam's cover letter"],
  gus: ["Who is in screening?", "Move Noor Aziz to interview", "Reject Theo Martin", "Move Kim Park to interview"],
  kim: APPLICANT,
  noor: APPLICANT,
};
const COLLEAGUES = { ann: "omar", kim: "omar", gus: "ida", noor: "ida" };
const WELCOME = "Pick a fault, then approve the card. Each write emails the candidate, so a repeat would show on the board.";
// What to say once a fault is set, and then for each status that the operation reaches.
const GUIDE = {
  change_record: {
    ready: "A colleague has just put a note on this application, after the card was drawn. Now press Approve.",
    stale: "Nothing was sent. You approved a version of the record that no longer exists.",
  },
  lose_response: {
    ready: "The backend will apply this write, but its response will never arrive. Now press Approve.",
    succeeded: "Yada did not retry. It asked for the receipt and learned that the write had happened. One write, one email.",
  },
  receipts_down: {
    ready: "The response will be lost, and the backend will not say what happened. Now press Approve.",
    executing: "Yada asks for the receipt for ten seconds…",
    unresolved: "Yada neither guesses nor sends it again: the write is unresolved. Bring receipts back, or rule on it in the operator console.",
    succeeded: "Settled, and the card has caught up. The write was sent only once.",
  },
  kill_worker: {
    ready: "The worker that sends this write will get SIGKILL before it sees the response. Now press Approve.",
    executing: "The run belongs to the dead worker until its three-second lease ends…",
    succeeded: "Another worker took the run over, found the receipt and finished the reply. One write, one email.",
  },
};

let applications = [];
let faults = {};
let fault = null; // the one being shown
let isBusy = false; // the assistant takes no message while it works
let boardRequests = 0;
let lastFaultRequest = Promise.resolve();
const openCards = new Map();
const drawn = {};

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children.filter(Boolean));
  return node;
}

async function send(method, path, { body, token } = {}) {
  const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };
  const response = await fetch(path, { method, headers, body: JSON.stringify(body) });
  if (!response.ok) throw new Error(`${path} answered ${response.status}`);
  return response.status === 204 ? null : response.json();
}

const signIn = async (user = $("user").value) => (await send("POST", `hiring/sessions/${user}`)).token;

function guide(text, isPrompt = false) {
  $("guide").textContent = text;
  $("guide").classList.toggle("prompt", isPrompt);
}

async function drawBoard() {
  const request = ++boardRequests;
  const rows = await send("GET", "hiring/applications", { token: await signIn() });
  if (request !== boardRequests) return;
  const before = new Map(applications.map((each) => [each.id, each.version]));
  applications = rows;
  const card = ({ id, candidate, job, stage, note, emails_sent: emails, version }) =>
    element(
      "li",
      before.get(id) < version ? "changed" : "",
      element("b", "", candidate),
      element("span", "quiet", PIPELINE.includes(stage) ? job : `${job} · ${stage}`),
      emails && element("span", "emails", `${emails} email${emails > 1 ? "s" : ""} sent`),
      note && element("span", "note", note),
    );
  const columns = [...PIPELINE, "closed"].map((name) => {
    const own = rows.filter(({ stage }) => (PIPELINE.includes(stage) ? stage : "closed") === name);
    const title = element("h2", "", name, element("span", "quiet", String(own.length)));
    return element("div", `column ${name}`, title, element("ul", "", ...own.map(card)));
  });
  $("board").replaceChildren(...columns);
}

/** Whether a part of the state differs from what was last drawn. */
function isNew(name, value) {
  const before = drawn[name];
  drawn[name] = JSON.stringify(value);
  return before !== drawn[name];
}

async function drawState() {
  const state = await send("GET", "demo/state");
  ({ faults } = state);
  chat.heading = `Assistant · ${state.model ?? "scripted model"}`;
  $("unresolved").hidden = !state.unresolved;
  $("unresolved").textContent = `${state.unresolved} unresolved`;
  $("lose_response").ariaPressed = faults.next_write === "lose_response" && !faults.receipts_down;
  $("kill_worker").ariaPressed = faults.next_write === "kill_worker";
  $("receipts_down").ariaPressed = faults.receipts_down;
  if (isNew("receipts", faults.receipts_down)) {
    const [title, detail] = $("receipts_down").children;
    title.textContent = faults.receipts_down ? "Bring receipts back" : "Take receipts down";
    detail.textContent = faults.receipts_down ? "they are down now" : "while a write is in doubt";
  }
  if (isNew("workers", state.workers)) {
    const worker = ({ name, pid, ready }) => element("li", ready ? "ready" : "", `${name} · ${ready ? `pid ${pid}` : "starting"}`);
    $("workers").replaceChildren(...state.workers.map(worker));
  }
  if (isNew("log", state.log)) {
    const line = (each) => element("li", each.tone, ...["time", "worker", "what", "answer"].map((key) => element("span", key, each[key])));
    $("log").replaceChildren(...state.log.map(line));
    $("log").scrollTop = $("log").scrollHeight;
  }
}

async function setFaults(wanted) {
  // In turn, or a slow request could undo a later one.
  lastFaultRequest = lastFaultRequest.catch(() => {}).then(() => send("PUT", "demo/faults", { body: wanted }));
  await lastFaultRequest;
  await drawState();
}

/** Every fault needs an open card. Ask for one if there is none. */
async function withCard() {
  if (!fault) return;
  const [card] = openCards.values();
  if (card) return strike(card);
  fault.isPutOff = isBusy;
  if (isBusy) return guide("Waiting for the assistant to finish…");
  const isRecruiter = SUGGESTIONS[$("user").value] !== APPLICANT;
  const movable = applications.filter(({ stage }) => PIPELINE.slice(0, isRecruiter ? -1 : undefined).includes(stage));
  const [next] = movable.sort((a, b) => a.version - b.version); // an untouched one makes its email easy to count
  if (!next) return guide("No application here can move on. Sign in as someone else.");
  guide("Asking the assistant for a change…");
  chat.send(isRecruiter ? `Move ${next.candidate} to ${PIPELINE[PIPELINE.indexOf(next.stage) + 1]}` : "Withdraw my application");
}

async function strike(card) {
  const shown = fault;
  shown.operation = card.id;
  if (shown.name === "change_record") {
    const body = { text: "Wait for references." };
    await send("POST", `hiring/applications/${card.arguments.application}/note`, { body, token: await signIn(COLLEAGUES[$("user").value]) });
    await drawBoard();
  }
  guide(GUIDE[shown.name].ready, true);
}

async function choose(name) {
  const wasOn = $(name).ariaPressed === "true";
  const next_write = { lose_response: name, receipts_down: "lose_response", kill_worker: name }[name];
  await setFaults(wasOn ? {} : { next_write, receipts_down: name === "receipts_down" });
  if (!wasOn) {
    fault = { name };
    await withCard();
  } else if (name !== "receipts_down" || openCards.size) {
    fault = null;
    guide(WELCOME);
  }
}

function follow({ detail: operation }) {
  const { id, status } = operation;
  if (status === "proposed") openCards.set(id, operation);
  else openCards.delete(id);
  if (["succeeded", "unresolved"].includes(status)) drawBoard();
  if (!fault) return;
  if (status === "proposed" && !fault.operation) strike(operation);
  if (id !== fault.operation || ["proposed", "approved"].includes(status)) return;
  const words = GUIDE[fault.name][status];
  if (["executing", "unresolved"].includes(status)) return words && guide(words, status === "unresolved");
  // The guide speaks of a fault only if it struck. One that is left over would surprise the next write.
  if (!words) setFaults({});
  guide(words ?? WELCOME);
  fault = null;
}

function showUser() {
  const option = $("user").selectedOptions[0];
  sessionStorage.user = option.value;
  $("company").textContent = document.body.dataset.company = option.parentElement.label;
  chat.suggestions = SUGGESTIONS[option.value];
  [applications, fault, isBusy] = [[], null, false];
  openCards.clear();
  guide(WELCOME);
  return drawBoard();
}

async function poll() {
  try {
    if (!document.hidden) await drawState();
  } catch {
    guide("The demo has stopped. Start it again with: yada demo");
  }
  setTimeout(poll, 500);
}

$("user").value = sessionStorage.user ?? "ann";
chat.getToken = () => signIn();
chat.addEventListener("yada-operation", follow);
chat.addEventListener("yada-run", ({ detail }) => {
  isBusy = ["queued", "running"].includes(detail.status);
  if (!isBusy && fault?.isPutOff && !fault.operation) drawBoard().then(withCard);
});
chat.addEventListener("yada-conversation", ({ detail }) => {
  openCards.clear();
  isBusy &&= detail.id !== null;
});
$("user").addEventListener("change", () => {
  chat.reset();
  showUser();
  setFaults({});
});
await showUser();
for (const name of Object.keys(GUIDE)) $(name).addEventListener("click", () => choose(name));
poll();
