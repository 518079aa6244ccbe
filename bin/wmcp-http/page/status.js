// Polls the gateway and fills in the templates. What servers say is only ever set as text.

/**
 * @typedef {{name: string, hub_name: string | null, description: string, calls: number, errors: number, filtered: boolean}} Tool
 * @typedef {{request: string, message: string, seconds_ago: number}} LastError
 * @typedef {{message: string, keeps_last_good: boolean}} ConfigFault
 * @typedef {{pid: number | null, agent: string | null, client: string | null, shared: boolean, project: string | null, memory_bytes: number | null, running_seconds: number | null}} Process
 * @typedef {{clients: number, calls: number, errors: number, running_calls: number}} Totals
 * @typedef {{servers: Server[], totals: Totals, config_faults: ConfigFault[], recent: Logged[], recent_failures: Logged[], keeps_history: boolean, locked: boolean, stopping: boolean}} Overview
 * @typedef {{time: string, event: string, server: string, agent: string | null, tool?: string, request?: string, version?: string, ms?: number, outcome?: string, cause?: string}} Logged
 * @typedef {"stdio" | "http"} Route
 *
 * @typedef {object} Server
 * @property {string} name
 * @property {string | null} agent
 * @property {string | null} project
 * @property {string} state
 * @property {string | null} fault
 * @property {string | null} faulty_edit
 * @property {string | null} kind
 * @property {string | null} revision
 * @property {string | null} version
 * @property {boolean} sandbox
 * @property {boolean} needs_token
 * @property {number} clients
 * @property {string[]} client_names
 * @property {Process[]} processes
 * @property {number} calls
 * @property {number} errors
 * @property {number} running_calls
 * @property {{median_ms: number | null, p95_ms: number | null}} latency
 * @property {LastError | null} last_error
 * @property {number | null} tool_count
 * @property {Tool[]} tools
 */

const POLL_MS = 1000;
const PATIENCE_MS = 10_000;
const BARS = 30;
const BAR_MS = 2000;
const NOTHING = "–";
const ON_LOOPBACK = ["localhost", "127.0.0.1", "[::1]"].includes(location.hostname);
const PORT = location.port || (location.protocol === "https:" ? "443" : "80");
const OPEN_COMMAND = PORT === "8820" ? "wmcp-http open" : `wmcp-http open --port ${PORT}`;

const exact = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @type {(root: ParentNode, selector: string) => HTMLElement} */
const find = (root, selector) => /** @type {HTMLElement} */ (root.querySelector(selector));

/** @type {(id: string) => HTMLElement} */
const stamp = (id) => {
  const template = /** @type {HTMLTemplateElement} */ (find(document, `#${id}`));
  return /** @type {HTMLElement} */ (template.content.firstElementChild?.cloneNode(true));
};

/**
 * Sets text by class name. What has not changed is left alone, so that it stays selected.
 * @param {ParentNode} root
 * @param {Record<string, string>} texts
 */
function fill(root, texts) {
  for (const [name, text] of Object.entries(texts)) {
    const element = find(root, `.${name}`);
    if (element.textContent !== text) element.textContent = text;
    element.classList.toggle("nothing", text === NOTHING || text === "0");
  }
}

/**
 * Makes `list` hold one filled copy of a template for each item.
 * @param {Element} list
 * @param {string} template
 * @param {Record<string, string>[]} items
 */
function fillList(list, template, items) {
  while (list.children.length > items.length) list.lastElementChild?.remove();
  for (const [at, texts] of items.entries()) {
    fill(list.children[at] ?? list.appendChild(stamp(template)), texts);
  }
}

/** @type {(count: number) => string} */
const figure = (count) => (count < 100_000 ? exact : compact).format(count);

/** @type {(count: number, noun: string) => string} */
const counted = (count, noun) => (count ? `${figure(count)} ${noun}${count > 1 ? "s" : ""}` : "");

/** @param {number | null} ms */
function duration(ms) {
  if (ms === null) return NOTHING;
  if (ms < 0.1) return "<0.1 ms";
  return ms < 999.5 ? `${ms.toFixed(ms < 10 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`;
}

/** @param {number} seconds */
function ago(seconds) {
  if (seconds < 60) return `${seconds} s ago`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ago`;
  if (seconds < 172_800) return `${Math.floor(seconds / 3600)} h ago`;
  return `${Math.floor(seconds / 86_400)} days ago`;
}

/** @type {(server: Server) => boolean} */
const isFailing = (server) => server.fault !== null || server.faulty_edit !== null;

/**
 * Whether the texts hold every word in the search box.
 * @param {(string | null)[]} texts
 */
function matches(...texts) {
  const query = /** @type {HTMLInputElement} */ (find(document, ".search")).value.toLowerCase();
  const text = texts.join(" ").toLowerCase();
  return query.split(/\s+/).every((word) => text.includes(word));
}

/**
 * What goes into a client's `mcpServers`. Neither form holds the token.
 * @param {Server} server
 * @param {Route} route
 */
function clientEntry({ name, agent, project, needs_token }, route) {
  const url = new URL(`./${encodeURIComponent(name)}`, location.href);
  if (agent !== null) url.searchParams.set("agent", agent);
  if (project !== null) url.searchParams.set("project", project);
  const flags = ["--gateway", location.origin, ...(agent === null ? [] : ["--agent", agent])];
  const args = ["serve", ...flags, ...(name.startsWith("-") ? ["--"] : []), name];
  const headers = needs_token ? { Authorization: "Bearer TOKEN" } : undefined;
  const entry = route === "http" ? { type: "http", url, headers } : { command: "wmcp", args };
  return JSON.stringify({ mcpServers: { [name]: entry } }, null, 2);
}

/** @param {Process} process */
function processCells({ pid, agent, client, shared, project, memory_bytes, running_seconds }) {
  const names = [...new Set([client, agent])].filter(Boolean).join(" · ");
  return {
    pid: pid === null ? "remote" : String(pid),
    client: shared ? "shared" : names || "unnamed",
    project: project ?? NOTHING,
    started: running_seconds === null ? NOTHING : ago(running_seconds),
    memory: memory_bytes === null ? NOTHING : `${figure(Math.ceil(memory_bytes / 1e6))} MB`,
  };
}

/** @param {Logged} logged */
function eventCells({ time, event, server, agent, tool, request, version, ms, ...end }) {
  const [moment, started] = [new Date(time), end.cause ? "did not start" : "started"];
  const isToday = moment.toDateString() === new Date().toDateString();
  const words = {
    start: [started, version],
    exit: [end.cause ? "died" : "stopped"],
    refused: tool ? ["refused", tool] : [],
  }[event] ?? [tool ?? request, end.outcome === "cancelled" && "cancelled"];
  return {
    "event-time": isToday ? moment.toLocaleTimeString() : moment.toLocaleDateString(),
    "event-server": server,
    "event-subject": words.filter(Boolean).join(" "),
    "event-cause": end.cause ?? "",
    "event-agent": agent ?? "",
    "event-took": ms === undefined ? "" : duration(ms),
  };
}

/** The calls and errors of the last minute, as far as this page has seen them. */
class Activity {
  /** @type {{bar: number, calls: number, errors: number}[]} */
  bars = [];
  /** @type {{time: number, calls: number, errors: number} | undefined} */
  previous;

  /** @param {Server} server */
  add({ calls, errors }) {
    const [time, previous] = [Date.now(), this.previous];
    const bar = Math.floor(time / BAR_MS);
    this.previous = { time, calls, errors };
    this.bars = this.bars.filter((old) => old.bar > bar - BARS);
    if (this.bars.at(-1)?.bar !== bar) this.bars.push({ bar, calls: 0, errors: 0 });
    // After a pause or a restart, nobody knows when the calls were made.
    if (!previous || time - previous.time > 2 * BAR_MS || calls < previous.calls) return;
    const last = this.bars[this.bars.length - 1];
    last.calls += calls - previous.calls;
    last.errors += errors - previous.errors;
  }

  /** @param {"calls" | "errors"} measure */
  path(measure) {
    const most = Math.max(4, ...this.bars.map((bar) => bar.calls));
    const now = this.bars[this.bars.length - 1].bar;
    const shapes = this.bars.map((bar) => {
      const height = bar[measure] && Math.max(2, (23 * bar[measure]) / most);
      return `M${4 * (BARS - 1 - now + bar.bar)} 23v${-height}h3V23z`;
    });
    return shapes.join("");
  }
}

/** One server on the page. It is kept between polls, so that it stays open and in focus. */
class Row {
  element = stamp("server");
  activity = new Activity();
  /** @type {Tool[]} Those that the search leaves. */
  tools = [];

  /** @param {Server} server */
  constructor(server) {
    this.server = server;
    /** @type {Route} */
    this.route = server.needs_token && ON_LOOPBACK ? "stdio" : "http";
    this.element.addEventListener("toggle", () => this.showDetail());
    find(this.element, ".copy").addEventListener("click", () => this.copy());
    for (const route of /** @type {Route[]} */ (["stdio", "http"])) {
      find(this.element, `[data-route=${route}]`).addEventListener("click", () => {
        this.route = route;
        this.showDetail();
      });
    }
    // `wmcp serve --gateway` reaches only this machine.
    find(this.element, "[data-route=stdio]").hidden = !ON_LOOPBACK;
  }

  /** @param {Server} server */
  update(server) {
    this.server = server;
    const agent = server.agent && `for ${server.agent}`;
    const project = server.project && `in ${server.project}`;
    const kind = server.kind === "builtin" ? "built in" : server.kind;
    const version = server.version && `locked at ${server.version}`;
    const facts = [agent, project, kind, version, server.sandbox && "sandboxed"];
    fill(this.element, {
      name: server.name,
      kind: facts.filter(Boolean).join(" · ") || "not served",
      state: server.state[0].toUpperCase() + server.state.slice(1).replace("_", " "),
      "config-fault": server.faulty_edit
        ? `Its last good definition is in use, since: ${server.faulty_edit}`
        : "",
      fault: server.fault ?? "",
      clients: figure(server.clients),
      calls: figure(server.calls),
      errors: figure(server.errors),
      median: duration(server.latency.median_ms),
      "tool-count": server.tool_count === null ? NOTHING : figure(server.tool_count),
    });
    this.element.dataset.state = server.state;
    find(this.element, ".errors").classList.toggle("bad", server.errors > 0);
    this.activity.add(server);
    find(this.element, ".call-bars").setAttribute("d", this.activity.path("calls"));
    find(this.element, ".error-bars").setAttribute("d", this.activity.path("errors"));
    this.applySearch();
  }

  /** A server that matches by its own name shows all its tools; any other, those that match. */
  applySearch() {
    const { name, agent, project, tools } = this.server;
    const isNamed = matches(name, agent, project);
    /** @type {(tool: Tool) => boolean} */
    const isFound = (tool) => matches(name, tool.name, tool.hub_name, tool.description);
    this.tools = isNamed ? tools : tools.filter(isFound);
    this.element.hidden = !isNamed && this.tools.length === 0;
    fill(this.element, { matches: isNamed ? "" : this.tools.map((it) => it.name).join(", ") });
    this.showDetail();
  }

  showDetail() {
    if (!this.element.hasAttribute("open")) return;
    const { server, route, element } = this;
    const error = server.last_error;
    const unlisted = server.tool_count === null ? "Shown once a client has listed them." : "None.";
    const tokenNote = {
      stdio: "wmcp finds the token itself, so the client’s file holds no secret.",
      http: "Replace TOKEN with what “wmcp-http token” prints.",
    };
    fill(element, {
      "error-origin": error ? `${error.request} · ${ago(error.seconds_ago)}` : "",
      "error-message": error?.message ?? `To read it, open this page with “${OPEN_COMMAND}”.`,
      "no-tools": server.tools.length ? "" : unlisted,
      entry: clientEntry(server, route),
      "entry-note": server.needs_token ? tokenNote[route] : "",
      revision: server.revision ?? NOTHING,
      p95: duration(server.latency.p95_ms),
      "client-names": server.client_names.join(", ") || NOTHING,
    });
    const isFault = error?.message.split("\n")[0] === server.fault?.split("\n")[0];
    find(element, ".last-error").hidden = error ? isFault : !server.errors;
    find(element, ".processes").hidden = server.processes.length === 0;
    find(element, ".tools").hidden = this.tools.length === 0;
    for (const button of element.querySelectorAll("[data-route]")) {
      button.ariaPressed = String(button.getAttribute("data-route") === route);
    }
    const processes = server.processes.map(processCells);
    fillList(find(element, "tbody"), "process", processes);
    const tools = this.tools.map((tool) => ({
      "tool-name": tool.name,
      "tool-description": tool.description,
      "tool-mark": tool.filtered ? "filtered out" : "",
      "tool-calls": counted(tool.calls, "call"),
      "tool-errors": tool.errors ? `· ${counted(tool.errors, "error")}` : "",
    }));
    fillList(find(element, ".tools"), "tool", tools);
  }

  async copy() {
    const entry = find(this.element, ".entry");
    try {
      await navigator.clipboard.writeText(entry.textContent);
      fill(this.element, { copy: "Copied" });
    } catch {
      // Plain HTTP on a network gets no clipboard.
      getSelection()?.selectAllChildren(entry);
      fill(this.element, { copy: "Selected" });
    }
    setTimeout(() => fill(this.element, { copy: "Copy" }), 1500);
  }
}

/** @type {Map<string, Row>} */
let rows = new Map();

/** @param {Server[]} servers */
function showServers(servers) {
  const list = find(document, ".servers");
  const old = rows;
  rows = new Map();
  const focused = /** @type {HTMLElement | null} */ (document.activeElement);
  for (const server of [...servers.filter(isFailing), ...servers.filter((it) => !isFailing(it))]) {
    const key = JSON.stringify([server.name, server.agent, server.project]);
    const row = old.get(key) ?? new Row(server);
    row.update(server);
    rows.set(key, row);
  }
  for (const [key, row] of old) if (!rows.has(key)) row.element.remove();
  [...rows.values()].forEach(({ element }, index) => {
    const inPlace = list.children[index] ?? null;
    if (inPlace !== element) list.insertBefore(element, inPlace);
  });
  // A row that moves loses the focus.
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
  showNoMatch();
}

function showNoMatch() {
  find(document, ".no-match").hidden = [...rows.values()].some((row) => !row.element.hidden);
}

/** @param {Overview} overview */
function showTotals({ servers, totals, config_faults, keeps_history }) {
  const failing = servers.filter(isFailing).length;
  const share = (100 * totals.errors) / totals.calls;
  fill(document, {
    period: keeps_history
      ? "Counted over 30 days, for every agent that goes through wmcp."
      : "Counted since the gateway started, since the config has log = false.",
    "total-servers": figure(servers.length),
    "total-failing": failing ? `${failing} failing` : "",
    "total-clients": figure(totals.clients),
    "total-calls": figure(totals.calls),
    "total-running": totals.running_calls ? `${figure(totals.running_calls)} running` : "",
    "total-errors": figure(totals.errors),
    "total-share": share ? `${share < 0.1 ? "<0.1" : share.toFixed(1)}% of calls` : "",
  });
  const alarm = config_faults.length ? "config fault" : failing && `${failing} failing`;
  document.title = `${alarm ? `(${alarm}) ` : ""}wmcp gateway`;
}

/** @type {Overview | null} */
let latest = null;
/** @type {"recent" | "recent_failures"} */
let shownList = "recent";

function showRecent() {
  const section = find(document, ".recent");
  section.hidden = !latest?.recent.length && !latest?.recent_failures.length;
  const events = (latest?.[shownList] ?? []).map(eventCells).reverse();
  const found = events.filter((cells) => matches(...Object.values(cells)));
  fillList(find(section, ".events"), "event", found);
  fill(section, { "no-events": found.length ? "" : "None." });
  for (const button of section.querySelectorAll("button")) {
    button.ariaPressed = String(button.dataset.list === shownList);
  }
}

/** @param {ConfigFault[]} faults */
function showConfigFaults(faults) {
  const notices = faults.map(({ message, keeps_last_good }) => ({
    consequence: keeps_last_good
      ? "The config has a fault. Its last good version is in use."
      : "The config has a fault. None of its servers is served.",
    cause: message,
  }));
  fillList(find(document, ".config-faults"), "config-fault", notices);
}

/** @param {"live" | "stopping" | "offline"} state */
function showLink(state) {
  fill(document, {
    link: { live: "Live", stopping: "Stopping", offline: "Offline, retrying" }[state],
  });
  find(document, ".link").dataset.state = state;
  find(document, ".board").classList.toggle("stale", state === "offline");
}

/**
 * Keeps the token, or the key that a pass has bought, for this tab only.
 * @param {"token" | "key"} kind
 * @param {string} secret
 */
function remember(kind, secret) {
  sessionStorage.clear();
  // A header can hold nothing else, and neither can a token.
  if (/^[!-~]+$/.test(secret)) sessionStorage.setItem(kind, secret);
  fill(document, { refusal: sessionStorage.length ? "" : "That is not a token." });
}

/** Takes `#pass=…` or `#token=…` out of the address. */
async function takeFragment() {
  const [, kind, secret] = location.hash.match(/^#(pass|token)=(.+)$/) ?? [];
  if (!kind) return;
  history.replaceState(null, "", location.pathname);
  if (kind === "token") return remember(kind, decodeURIComponent(secret));
  const response = await fetch(`-/pass/${encodeURIComponent(secret)}`);
  if (response.ok) remember("key", await response.json());
  else fill(document, { refusal: "That link has expired, or was used already." });
}

async function refresh() {
  await takeFragment();
  const [key, token] = [sessionStorage.getItem("key"), sessionStorage.getItem("token")];
  const response = await fetch(key ? `-/status/${key}` : "-/status", {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  /** @type {Overview | null} */
  const overview = response.status === 401 ? null : await response.json();
  const locked = overview?.locked ?? true;
  const isCurrent =
    key === sessionStorage.getItem("key") && token === sessionStorage.getItem("token");
  if (locked && isCurrent && (key || token)) {
    sessionStorage.clear();
    fill(document, { refusal: key ? "The gateway has restarted." : "That token was refused." });
  }
  find(document, ".lock").hidden = !locked;
  find(document, ".board").hidden = overview === null;
  showServers(overview?.servers ?? []);
  latest = overview;
  showRecent();
  showLink(overview?.stopping ? "stopping" : "live");
  if (overview) {
    showTotals(overview);
    showConfigFaults(overview.config_faults);
  }
}

async function poll() {
  try {
    if (!document.hidden || rows.size === 0) await refresh();
  } catch {
    showLink("offline");
  }
  setTimeout(poll, POLL_MS);
}

find(document, ".lock form").addEventListener("submit", (event) => {
  event.preventDefault();
  const input = /** @type {HTMLInputElement} */ (find(document, ".lock input"));
  remember("token", input.value.trim());
  input.value = "";
});
find(document, ".search").addEventListener("input", () => {
  for (const row of rows.values()) row.applySearch();
  showNoMatch();
  showRecent();
});
for (const list of /** @type {const} */ (["recent", "recent_failures"])) {
  find(document, `[data-list=${list}]`).addEventListener("click", () => {
    shownList = list;
    showRecent();
  });
}
fill(document, { host: location.host, "open-command": OPEN_COMMAND });
poll();
