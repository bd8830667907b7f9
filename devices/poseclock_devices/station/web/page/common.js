const EVENT_TIMEOUT_MS = 4000; // the station sends an event at least once a second
const MAX_EXTRAPOLATION_S = 0.6; // how far a clock advances past the last event

let key = new URLSearchParams(location.search).get("key") ?? "";
let board = null;
let live = null;
const findElement = (selector, root = document) => root.querySelector(selector);

/** Create an element. A string in `children` becomes a text node, and is never parsed as HTML. */
function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child !== null));
  return element;
}

const createSpan = (className, ...children) => createElement("span", { className }, ...children);
const createButton = (text, onclick, className = "") => createElement("button", { type: "button", className, onclick: withErrorToast(onclick) }, text);
const addKey = (path) => `${path}${path.includes("?") ? "&" : "?"}key=${encodeURIComponent(key)}`;
const getSkillName = (id) => board.labels.find((label) => label.id === id)?.name ?? id;
const getVariantName = (variant) => (variant && variant !== "full" ? variant.replaceAll("_", " ") : "");
const formatSeconds = (duration) => `${duration.toFixed(1)} s`;

const isStrokeModel = () => board.kind === "strokes";
const formatDuration = (hold) => (isStrokeModel() ? "" : formatSeconds(hold.duration));

/** Return the display fields for a zone's stroke count, or null if the count is 0. */
function getStrokeDisplay({ people, strokes: { total, counts, per_minute: tempo } }) {
  const countTexts = Object.entries(counts).map(([id, count]) => `${count}\u00a0${getSkillName(id).toLowerCase()}`);
  const skill = ["Strokes", "Strokes", "Both players"][people.length] ?? `All ${people.length} players`;
  return total ? { skill, time: total, note: countTexts.join(", ") + (tempo ? `\n${Math.round(tempo)} a minute` : "") } : null;
}

/** Parse a duration such as "4,5", "4.5 s" or "1:05". Return NaN for any other text. */
function parseSeconds(text) {
  const parts = /^\s*(?:(\d+):)?(\d*[.,]?\d+)\s*s?\s*$/i.exec(text);
  return parts ? 60 * (parts[1] ?? 0) + Number(parts[2].replace(",", ".")) : NaN;
}

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function showBanner(text) {
  findElement("#banner").hidden = !text;
  setText(findElement("#banner"), text);
}

let toastTimer;
function showToast(text) {
  Object.assign(findElement("#toast"), { textContent: text, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (findElement("#toast").hidden = true), 5000);
}

/** Wrap an event handler so that its error is shown in a toast. */
function withErrorToast(handler) {
  return async (event) => {
    if (event?.type === "submit") event.preventDefault();
    try {
      await handler(event);
    } catch (error) {
      showToast(error.message);
    }
  };
}

async function sendRequest(method, path, body, token) {
  const headers = { Authorization: `Bearer ${key}`, "Content-Type": "application/json", ...(token && { "X-Athlete-Token": token }) };
  return fetch(path, { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(30_000) }).catch(() => {
    throw new Error("The station cannot be reached.");
  });
}

async function callApi(...parts) {
  const response = await sendRequest(...parts);
  const content = await response.json().catch(() => null);
  if (!response.ok) throw Object.assign(new Error(content?.detail ?? "The station could not do that."), { status: response.status });
  return content;
}

/** Receive events indefinitely. EventSource alone stops reconnecting after some errors, and has no timeout. */
function subscribeToEvents(handlers) {
  let source, receivedAt;
  const connect = () => {
    source?.close();
    receivedAt = performance.now();
    source = new EventSource(addKey("/api/events"));
    for (const kind of ["board", "live", "hold"]) {
      source.addEventListener(kind, (event) => {
        const content = JSON.parse(event.data);
        receivedAt = performance.now();
        if (kind === "board" && board && (board.version !== content.version || board.kind !== content.kind)) location.reload();
        if (kind === "board") board = content;
        if (kind === "live") {
          live = { ...content, receivedAt };
          const unsaved = live.unsaved ? ` Not yet saved: ${live.unsaved}` : "";
          showBanner(live.storage_error ? `Nothing is being saved: ${live.storage_error}.${unsaved}` : "");
        }
        if (board) handlers[kind]?.(content);
      });
    }
    source.onerror = handleDisconnect;
  };
  const handleDisconnect = async () => {
    source.close();
    receivedAt = performance.now() - EVENT_TIMEOUT_MS / 2;
    live = null;
    handlers.disconnect?.();
    if (findElement("#banner").hidden) showBanner("The station cannot be reached. Trying again…");
    const response = await sendRequest("GET", "/api/health").catch(() => null);
    if (response?.status === 401 && !live) showBanner("This link is out of date. Ask the owner for the new one, or scan the code again.");
  };
  setInterval(() => {
    if (performance.now() - receivedAt < EVENT_TIMEOUT_MS) return;
    if (source.readyState !== EventSource.CLOSED) handleDisconnect();
    connect();
  }, 500);
  connect();
}

/** Return the zone's longest hold in progress, with its duration extrapolated to now. */
function getActiveHold(zone) {
  const hold = [...zone.holds].sort((a, b) => b.duration - a.duration)[0];
  if (!hold || zone.strokes) return null;
  const extrapolation = hold.is_seen ? Math.min(zone.age_s + (performance.now() - live.receivedAt) / 1000, MAX_EXTRAPOLATION_S) : 0;
  return { ...hold, duration: hold.duration + extrapolation };
}

function getStatusText(zone) {
  if (zone.state === "starting") return "Starting the camera…";
  if (zone.state === "lost") return "Camera lost. Reconnecting…";
  if (zone.state === "ended") return "The video has ended";
  if (zone.too_close) return "Step back: you are not all in the picture";
  return zone.people.length ? "Ready" : "Step into view";
}
