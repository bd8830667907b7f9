/* global addKey, board, callApi, createButton, createElement, createProgressChart, createSpan, findElement,
   formatDuration, getActiveHold, getSkillName, getStatusText, getStrokeDisplay, getVariantName, isStrokeModel, live,
   parseSeconds, setText, showToast, subscribeToEvents, withErrorToast */

const HISTORY_PAGE_SIZE = 30;
const MAX_LISTED_NAMES = 30;

// Several athletes may use one phone, so it stores a token for each. The first account is the active one.
let accounts = JSON.parse(localStorage.getItem("athletes") ?? "[]");
let tab, claimedBy, athletes = [], historyHolds = [], lastHold = null, renderedZones = "";
const getAccount = () => accounts[0];
const callAsAthlete = (method, path, body) => callApi(method, path, body, getAccount().token);
const getClaimedZone = () => live?.zones.find((zone) => getAccount() && zone.athlete?.id === getAccount().id);
const formatTime = (time) => new Date(time * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: isStrokeModel() ? "medium" : "short" });
const createPlaceholder = (text) => createElement("li", { className: "dim" }, text);

function saveAccounts(list) {
  accounts = list;
  localStorage.setItem("athletes", JSON.stringify(accounts));
}

async function signIn(account) {
  saveAccounts([account, ...accounts.filter((other) => other.id !== account.id)]);
  lastHold = null;
  await openTab("train");
}

async function checkSignIn() {
  const account = getAccount();
  try {
    await callApi("GET", "/api/me", undefined, account.token);
  } catch (error) {
    if (error.status !== 403) throw error;
    saveAccounts(accounts.filter((other) => other !== account));
    await openTab("join");
    throw new Error(`${account.name} has been removed, or signed out on this phone.`, { cause: error });
  }
}

async function openTab(name) {
  tab = name;
  for (const section of document.querySelectorAll("main > section")) section.hidden = section.id !== name;
  for (const link of findElement("nav").children) link.setAttribute("aria-current", link.value === name);
  findElement("nav").hidden = findElement("#switch").hidden = name === "join";
  findElement("#switch").textContent = getAccount()?.name ?? "";
  if (name !== "join") await checkSignIn();
  await { join: loadNames, train: showZones, history: () => loadHistory([]), progress: loadProgress }[name]();
}

/** Open a form in `dialog`. If `save` fails, the form stays open and shows the error. */
function showDialog(dialog, save) {
  const form = findElement("form", dialog);
  const createSubmitHandler = (action) => async (event) => {
    event.preventDefault();
    try {
      await action(form.elements);
      dialog.close();
    } catch (error) {
      findElement("[role=alert]", form).textContent = error.message;
    }
  };
  findElement("[role=alert]", form).textContent = "";
  form.onsubmit = createSubmitHandler(save);
  form.elements.cancel.onclick = () => dialog.close();
  dialog.showModal();
  return createSubmitHandler;
}

async function loadNames() {
  athletes = await callApi("GET", "/api/athletes");
  showNames();
}

function showNames() {
  const query = findElement("#search").value.trim().toLowerCase();
  const findAccount = (athlete) => accounts.find((item) => item.id === athlete.id);
  const matches = athletes.filter((athlete) => athlete.name.toLowerCase().includes(query));
  const rows = [...matches.filter(findAccount), ...matches.filter((athlete) => !findAccount(athlete))].slice(0, MAX_LISTED_NAMES).map((athlete) => {
    const selectButton = createButton("", () => (findAccount(athlete) ? signIn(findAccount(athlete)) : showPairingDialog(athlete)), "row");
    selectButton.append(createSpan("grow clipped", athlete.name), createSpan("dim", findAccount(athlete) ? "On this phone" : "›"));
    return createElement("li", {}, selectButton);
  });
  findElement("#names").replaceChildren(...(rows.length ? rows : [createPlaceholder(query ? "No such name" : "Nobody yet")]));
}

function showPairingDialog(athlete) {
  findElement("#pair h2").textContent = athlete.name;
  findElement("#pair form").reset();
  showDialog(findElement("#pair"), async ({ code }) => signIn(await callApi("POST", `/api/athletes/${athlete.id}/phones`, { code: code.value })));
}

function showZones() {
  if (!live || !getAccount()) return;
  const state = JSON.stringify([getAccount().id, live.zones.map((zone) => [zone.name, zone.athlete])]);
  if (state === renderedZones) return;
  renderedZones = state;
  if (claimedBy === getAccount().id && !getClaimedZone()) {
    showToast(`You have no zone now, so new ${board.kind} are not yours`);
    withErrorToast(checkSignIn)();
  }
  claimedBy = getClaimedZone()?.athlete.id;
  const rows = live.zones.map((zone) => {
    const isMine = zone === getClaimedZone();
    const action = isMine ? createButton("Leave", () => callAsAthlete("DELETE", "/api/me/claim")) : createButton("Claim", () => callAsAthlete("PUT", "/api/me/claim", { zone: zone.name }), "primary");
    action.disabled = !isMine && zone.athlete !== null;
    const ownerLabel = createElement("small", { className: "dim clipped" }, isMine ? "Yours until you walk away" : (zone.athlete?.name ?? "Free"));
    return createElement("li", { className: "row" }, createSpan("grow clipped", zone.name, ownerLabel), action);
  });
  findElement("#zones").replaceChildren(...rows);
}

function renderFrame() {
  const zone = board && getClaimedZone();
  const hold = zone && getActiveHold(zone);
  const idleText = zone ? getStatusText(zone) : `Claim a zone, and its ${board?.kind ?? "holds"} are yours`;
  const displayedHold = hold || lastHold;
  const note = hold ? "Holding" : lastHold?.personal_best ? `Personal best! · ${idleText}` : idleText;
  const holdDisplay = { skill: displayedHold ? getSkillName(displayedHold.label) : "", time: (displayedHold?.duration ?? 0).toFixed(1), note };
  const display = board && isStrokeModel() ? (zone && getStrokeDisplay(zone)) || { skill: "", time: 0, note: idleText } : holdDisplay;
  setText(findElement("#skill"), display.skill);
  setText(findElement("#clock"), String(display.time));
  setText(findElement("#hint"), display.note);
  requestAnimationFrame(renderFrame);
}

async function loadHistory(loadedHolds) {
  const before = loadedHolds.length ? `&before=${loadedHolds[loadedHolds.length - 1].seq}` : "";
  const older = await callApi("GET", `/api/holds?athlete_id=${getAccount().id}&kind=${isStrokeModel() ? "stroke" : "hold"}&limit=${HISTORY_PAGE_SIZE}${before}`);
  historyHolds = [...loadedHolds, ...older];
  findElement("#more").hidden = older.length < HISTORY_PAGE_SIZE;
  findElement("#csv").href = addKey(`/api/holds.csv?athlete_id=${getAccount().id}`);
  showHistory();
}

function createHoldRow(hold, extra = null) {
  const detail = [formatTime(hold.time), getVariantName(hold.variant), hold.corrected && "corrected"].filter(Boolean).join(" · ");
  const row = createButton("", () => showEditDialog(hold), "row");
  row.append(createSpan("grow", getSkillName(hold.label), createElement("small", { className: "dim" }, detail), extra), createElement("b", {}, formatDuration(hold)), createSpan("dim", "›"));
  return createElement("li", {}, row);
}

function showHistory() {
  findElement("#holds").replaceChildren(...(historyHolds.length ? historyHolds.map((hold) => createHoldRow(hold)) : [createPlaceholder(`Claim a zone and ${isStrokeModel() ? "play" : "hold a skill"}.`)]));
}

function showEditDialog(hold) {
  const { label, variant, duration, erase } = findElement("#edit form").elements;
  const ids = new Set([...board.labels.map((item) => item.id), hold.label]);
  label.replaceChildren(...[...ids].map((id) => new Option(getSkillName(id), id, false, id === hold.label)));
  label.onchange = () => {
    const names = board.labels.find((item) => item.id === label.value)?.variants ?? [];
    variant.replaceChildren(new Option("–", ""), ...names.map((name) => new Option(name.replaceAll("_", " "), name, false, name === hold.variant)));
  };
  label.onchange();
  duration.value = hold.duration;
  const applyChange = async (changed) => {
    historyHolds = historyHolds.flatMap((item) => (item.id === hold.id ? changed : [item]));
    lastHold = null;
    if (tab === "progress") await loadProgress();
    showHistory();
  };
  const createSubmitHandler = showDialog(findElement("#edit"), async () => {
    const durationS = parseSeconds(duration.value);
    if (!(durationS >= 0.01 && durationS <= 3600)) throw new Error("Give the seconds as a number up to 3600, such as 4.5.");
    const skill = label.value === hold.label && variant.value === (hold.variant ?? "") ? {} : { label: label.value, variant: variant.value || null };
    await applyChange([await callAsAthlete("PATCH", `/api/holds/${hold.id}`, { ...skill, duration: durationS })]);
  });
  erase.onclick = (event) =>
    confirm(`Delete this ${isStrokeModel() ? "stroke" : "hold"} for good?`) &&
    createSubmitHandler(async () => {
      await callAsAthlete("DELETE", `/api/holds/${hold.id}`);
      await applyChange([]);
    })(event);
}

async function loadCounts() {
  const [days, totals] = [new Map(), new Map()];
  for (const { day, label, count } of await callApi("GET", `/api/athletes/${getAccount().id}/counts`)) {
    days.set(day, (days.get(day) ?? 0) + count);
    totals.set(label, (totals.get(label) ?? 0) + count);
  }
  const rows = [...totals].map(([label, count]) => createElement("li", { className: "row" }, createSpan("grow", getSkillName(label)), createElement("b", {}, count)));
  findElement("#records").replaceChildren(...(rows.length ? rows : [createPlaceholder("Your count of each stroke will be here.")]));
  findElement("#trend").hidden = !days.size;
  if (days.size) findElement("#chart").replaceChildren(createProgressChart([...days].sort().map(([day, best]) => ({ day, best })), ""));
}

async function loadProgress() {
  if (isStrokeModel()) return loadCounts();
  const records = await callApi("GET", `/api/athletes/${getAccount().id}/records`);
  const rows = records.map((hold) => {
    const bar = createSpan("bar");
    bar.style.width = `${(100 * hold.duration) / records[0].duration}%`;
    return createHoldRow(hold, bar);
  });
  findElement("#records").replaceChildren(...(rows.length ? rows : [createPlaceholder("Your longest hold of each skill will be here.")]));
  const selectedLabel = findElement("#charted").value;
  findElement("#charted").replaceChildren(...records.map(({ label }) => new Option(getSkillName(label), label, false, label === selectedLabel)));
  findElement("#trend").hidden = !records.length;
  if (records.length) await loadChart();
}

async function loadChart() {
  const days = await callApi("GET", `/api/athletes/${getAccount().id}/progress?label=${encodeURIComponent(findElement("#charted").value)}`);
  findElement("#chart").replaceChildren(days.length ? createProgressChart(days) : "");
}

async function onHold(hold) {
  if (hold.athlete_id !== getAccount()?.id) return;
  lastHold = hold;
  historyHolds = [hold, ...historyHolds];
  showHistory();
  if (tab === "progress") await loadProgress();
}

findElement("#add").onsubmit = withErrorToast(async ({ target }) => {
  const account = await callApi("POST", "/api/athletes", { name: target.elements.name.value }).finally(loadNames);
  target.reset();
  await signIn(account);
});
Object.assign(findElement("#search"), { oninput: showNames, onfocus: withErrorToast(loadNames) });
findElement("#switch").onclick = withErrorToast(() => openTab("join"));
findElement("#more").onclick = withErrorToast(() => loadHistory(historyHolds));
findElement("#charted").onchange = withErrorToast(loadChart);
findElement("#code").onclick = withErrorToast(async () => {
  const { code, valid_s: valid } = await callAsAthlete("POST", "/api/me/code");
  findElement("#code").textContent = `Choose your name there, and type ${code} within ${valid / 60} minutes`;
});
for (const link of findElement("nav").children) link.onclick = withErrorToast(() => openTab(link.value));
subscribeToEvents({ board: withErrorToast(() => tab || (getAccount() ? signIn(getAccount()) : openTab("join"))), live: showZones, hold: withErrorToast(onHold) });
renderFrame();
