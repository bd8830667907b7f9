/* global addKey, board, callApi, createButton, createElement, createSpan, createZoneEditor, findElement,
   key:writable, live, parseSeconds, sendRequest, setText, showToast, subscribeToEvents, withErrorToast */

const MAX_LISTED_NAMES = 20;
const HEALTH_INTERVAL_MS = 2000, ATHLETES_INTERVAL_MS = 10_000;

let athletes = [], renderedClaims = "";
const form = findElement("#layout");
const enableSave = () => (findElement("#save").disabled = false);

async function loadHealth() {
  const health = await (await sendRequest("GET", "/api/health")).json();
  if (!health.cameras) throw new Error(health.detail);
  Object.assign(findElement("#verdict"), health.ok ? { textContent: "All is well", className: "" } : { textContent: "Needs attention", className: "danger" });
  const createItems = (texts, className) => texts.map((text) => createElement("li", { className }, text));
  findElement("#problems").replaceChildren(...createItems(health.problems, "danger"), ...createItems(health.notices, ""));
  findElement("#problems").hidden = !findElement("#problems").children.length;
  findElement("#acknowledge").hidden = !health.recovery_report;
  const getDroppedPercent = (camera) => Math.round((100 * camera.dropped) / Math.max(camera.frames + camera.dropped, 1));
  const rows = [
    ...health.cameras.map((camera) => [camera.name, camera.state === "live" ? `live, ${getDroppedPercent(camera)}% of frames skipped` : camera.state]),
    ["Temperature", health.temperature_c === null ? "no sensor" : `${health.temperature_c.toFixed(0)} °C`],
    ["Free disk", `${(health.free_disk_mb / 1000).toFixed(1)} GB`],
    ["MQTT", { true: "connected", false: "not connected", null: "off" }[health.mqtt_connected]],
    ["Screens and phones", `${health.viewers}`],
    ["Running for", `${Math.floor(health.uptime_s / 3600)} h ${Math.floor((health.uptime_s % 3600) / 60)} min`],
  ];
  findElement("#health").replaceChildren(...rows.map(([name, value]) => createElement("li", { className: "row" }, createSpan("grow clipped dim", name), value)));
  return health;
}

async function loadAthletes() {
  const previous = JSON.stringify(athletes);
  athletes = await callApi("GET", "/api/athletes");
  if (JSON.stringify(athletes) !== previous) showAthletes(); // only on a change, because rendering hides a displayed pairing code
}

function showAthletes() {
  const query = findElement("#search").value.trim().toLowerCase();
  const matches = athletes.filter((athlete) => athlete.name.toLowerCase().includes(query));
  const rows = matches.slice(0, MAX_LISTED_NAMES).map((athlete) => {
    const zone = live?.zones.find((candidate) => candidate.athlete?.id === athlete.id);
    const releaseButton = zone ? createButton("Free zone", () => callApi("DELETE", `/api/owner/claims?zone=${encodeURIComponent(zone.name)}`)) : null;
    const code = createButton("Phone code", async () => (code.textContent = (await callApi("POST", `/api/owner/athletes/${athlete.id}/code`)).code));
    const removeAthlete = async () => {
      if (!confirm(`Remove ${athlete.name} and all their ${board.kind}? This cannot be undone.`)) return;
      const pending = await callApi("DELETE", `/api/owner/athletes/${athlete.id}`);
      if (pending) showToast(pending.detail);
      await loadAthletes();
    };
    return createElement("li", { className: "row" }, createSpan("grow clipped", athlete.name), releaseButton, code, createButton("Remove", removeAthlete, "danger"));
  });
  const footer = matches.length > MAX_LISTED_NAMES ? `and ${matches.length - MAX_LISTED_NAMES} more` : matches.length ? "" : "Nobody";
  findElement("#athletes").replaceChildren(...rows, ...(footer ? [createElement("li", { className: "dim" }, footer)] : []));
}

async function loadLinks() {
  const links = await callApi("GET", "/api/owner/links");
  findElement("#tv").href = links.tv;
  findElement("#phone").href = links.phone;
  findElement("#backup").href = addKey("/api/owner/backup");
}

async function onLive({ zones }) {
  const claims = JSON.stringify(zones.map((zone) => zone.athlete));
  if (claims === renderedClaims) return;
  renderedClaims = claims;
  await loadAthletes();
  showAthletes();
}

async function initializePage() {
  const [layout, health] = await Promise.all([callApi("GET", "/api/owner/layout"), loadHealth(), loadLinks()]);
  findElement("#cameras").replaceChildren(...health.cameras.map((camera) => createZoneEditor(camera.name, layout, enableSave)));
  Object.assign(form.elements.min_hold, { value: layout.min_hold, oninput: enableSave });
  form.onsubmit = withErrorToast(async () => {
    const minimum = parseSeconds(form.elements.min_hold.value);
    if (!(minimum >= 0 && minimum <= 60)) throw new Error("The minimum hold is a number of seconds, up to 60.");
    await callApi("PUT", "/api/owner/layout", { zones: layout.zones, min_hold: minimum });
    findElement("#save").disabled = true;
    showToast("Saved");
  });
}

findElement("#search").oninput = showAthletes;
setInterval(() => loadAthletes().catch(() => null), ATHLETES_INTERVAL_MS);
findElement("#acknowledge").onclick = withErrorToast(async () => {
  await callApi("DELETE", "/api/owner/recovery-report");
  await loadHealth();
});
findElement("#gym").onclick = withErrorToast(async () => {
  if (!confirm("Every phone must then scan the new code, and a TV on the network needs the new link. Go on?")) return;
  await callApi("POST", "/api/owner/keys/gym");
  await loadLinks();
  showToast("The gym's key has changed");
});
findElement("#owner").onclick = withErrorToast(async () => {
  if (!confirm("This link will stop working, so bookmark the page again. Go on?")) return;
  ({ key } = await callApi("POST", "/api/owner/keys/owner"));
  history.replaceState(null, "", addKey("/owner"));
  await loadLinks();
  showToast("This page has a new link. Bookmark it.");
});
addEventListener("beforeunload", (event) => findElement("#save").disabled || event.preventDefault());
setInterval(() => loadHealth().catch(() => setText(findElement("#verdict"), "")), HEALTH_INTERVAL_MS);
subscribeToEvents({ live: withErrorToast(onLive) });
withErrorToast(initializePage)();
