/* global board, createElement, createSpan, findElement, formatDuration, formatSeconds, getActiveHold, getSkillName,
   getStatusText, getStrokeDisplay, getVariantName, isStrokeModel, live, setText, subscribeToEvents */

const RESULT_DURATION_MS = 8000; // how long a finished hold is displayed
const VIEWPORT_MARGIN = 1.25, VIEWPORT_SMOOTHING = 0.3;
const FANFARE_HZ = [523, 659, 784, 1047];
const NOSE = 0, SHOULDERS = [11, 12], HIPS = [23, 24];

const audio = new AudioContext();
const tiles = new Map();

function playBeep(frequencyHz, delay = 0, length = 0.12) {
  if (audio.state !== "running") return;
  const startTime = audio.currentTime + delay;
  const tone = new OscillatorNode(audio, { frequency: frequencyHz, type: "triangle" });
  const gain = new GainNode(audio, { gain: 0.6 });
  gain.gain.setTargetAtTime(0, startTime + length * 0.6, length / 8);
  tone.connect(gain).connect(audio.destination);
  tone.start(startTime);
  tone.stop(startTime + length + 0.1);
}

const playFanfare = () => FANFARE_HZ.forEach((frequencyHz, step) => playBeep(frequencyHz, step * 0.12, 0.2));

function showZones({ zones }) {
  if (JSON.stringify(zones.map((zone) => zone.name)) !== JSON.stringify([...tiles.keys()])) {
    tiles.clear();
    // Each zone has a different pitch, so that athletes can tell their beeps apart.
    zones.forEach((zone, index) => {
      const element = findElement("#zone").content.firstElementChild.cloneNode(true);
      tiles.set(zone.name, { element, frequencyHz: 880 * 2 ** (-(index % 4) / 4) });
    });
    findElement("#zones").replaceChildren(...[...tiles.values()].map((tile) => tile.element));
    findElement("#zones").style.setProperty("--columns", Math.ceil(Math.sqrt(zones.length)));
  }
  for (const zone of zones) Object.assign(tiles.get(zone.name), { zone, isDrawn: false });
}

function renderTile(tile) {
  const { element, zone } = tile;
  const hold = live && getActiveHold(zone);
  const hasWarning = zone.state === "lost" || (zone.too_close && !hold);
  const result = !hasWarning && tile.result && performance.now() - tile.result.receivedAt < RESULT_DURATION_MS && tile.result;
  let display = { className: hasWarning ? "warning idle" : "idle", skill: live ? getStatusText(zone) : "Waiting for the station…", time: 0, note: "" };
  if (hold) {
    if (tile.activeHold?.label !== hold.label || hold.duration < tile.activeHold.time - 1) tile.activeHold = { label: hold.label, time: 0 };
    const [previousTime, time] = [tile.activeHold.time, Math.max(tile.activeHold.time, hold.duration)];
    const isBest = hold.record !== null && time > hold.record;
    if (isBest && !tile.activeHold.hasPlayedFanfare) {
      tile.activeHold.hasPlayedFanfare = true;
      playFanfare();
    } else if (Math.floor(time) > Math.floor(previousTime)) playBeep(tile.frequencyHz);
    tile.activeHold.time = time;
    tile.result = null;
    const note = !hold.is_seen ? "Cannot see you" : isBest ? "Personal best!" : hold.record ? `Best ${formatSeconds(hold.record)}` : "";
    display = { className: isBest ? "best" : "holding", skill: getSkillName(hold.label), time, note };
  } else if (zone.strokes) {
    const count = live && !hasWarning && getStrokeDisplay(zone);
    if (count) display = { className: zone.holds.length ? "holding" : "", ...count };
  } else if (result) {
    const note = result.personal_best ? "Personal best!" : getVariantName(result.variant) || "Held";
    display = { className: result.personal_best ? "best" : "", skill: getSkillName(result.label), time: result.duration, note };
  }
  if (!hold && tile.activeHold) [tile.hasPlayedFanfare, tile.activeHold] = [tile.activeHold.hasPlayedFanfare, null];
  if (element.className !== `zone ${display.className}`) [element.className, tile.isDrawn] = [`zone ${display.className}`, false];
  setText(findElement(".who", element), zone.athlete?.name ?? "");
  setText(findElement(".where", element), tiles.size > 1 ? zone.name : "");
  setText(findElement(".skill", element), display.skill);
  setText(findElement(".clock", element), display.time.toFixed(display.time < 999.9 && !zone.strokes ? 1 : 0));
  setText(findElement(".note", element), display.note);
  if (!tile.isDrawn) drawPeople(findElement("canvas", element), tile, getComputedStyle(element).getPropertyValue("--ink"));
  tile.isDrawn = true;
}

function drawPeople(canvas, tile, color) {
  const { zone } = tile;
  const [width, height] = ([canvas.width, canvas.height] = [canvas.clientWidth, canvas.clientHeight]);
  if (!live || !zone.people.length) return void (tile.viewport = null);
  const people = zone.people.map((person) => person.map(([x, y]) => [x * zone.size[0], y * zone.size[1]]));
  const [[x0, x1], [y0, y1]] = [0, 1].map((axis) => [Math.min, Math.max].map((reduce) => reduce(...people.flat().map((point) => point[axis]))));
  // The viewport follows the poses with exponential smoothing, so that they are large and do not jump.
  const targetViewport = [(x0 + x1) / 2, (y0 + y1) / 2, Math.max(x1 - x0, y1 - y0, 1) * VIEWPORT_MARGIN];
  const [x, y, side] = (tile.viewport = targetViewport.map((value, axis) => (tile.viewport ? tile.viewport[axis] + VIEWPORT_SMOOTHING * (value - tile.viewport[axis]) : value)));
  const scale = Math.min(width, height) / side;
  const toCanvasPoint = (point) => [width / 2 + (point[0] - x) * scale, height / 2 + (point[1] - y) * scale];
  const context = Object.assign(canvas.getContext("2d"), { strokeStyle: color, fillStyle: color, lineCap: "round" });
  for (const points of people.map((person) => person.map(toCanvasPoint))) {
    const [neck, hips] = [SHOULDERS, HIPS].map(([left, right]) => [0, 1].map((axis) => (points[left][axis] + points[right][axis]) / 2));
    const torso = Math.hypot(neck[0] - hips[0], neck[1] - hips[1]);
    context.lineWidth = Math.max(4, torso / 8);
    context.beginPath();
    for (const [from, to] of board.bones) {
      context.moveTo(...points[from]);
      context.lineTo(...points[to]);
    }
    context.stroke();
    context.beginPath();
    context.arc(...points[NOSE], Math.max(6, torso / 5), 0, 2 * Math.PI);
    context.fill();
  }
}

function showBoard({ recent, today, counts, invite }) {
  const createRow = (hold) => {
    const detail = [hold.athlete, hold.corrected && "corrected"].filter(Boolean).join(" · ");
    return createElement("li", { className: "row" }, createSpan("clipped", getSkillName(hold.label)), createElement("small", { className: "grow dim clipped" }, detail), createElement("b", {}, hold.count ?? formatDuration(hold)));
  };
  const fillList = (list, holds) => list.replaceChildren(...(holds.length ? holds.map(createRow) : [createElement("li", { className: "dim" }, "None yet")]));
  fillList(findElement("#recent"), recent);
  fillList(findElement("#today"), isStrokeModel() ? Object.entries(counts).map(([label, count]) => ({ label, count })) : today);
  Object.assign(findElement("#qr"), invite ? { src: invite.qr, hidden: false } : { hidden: true });
  findElement("#invite").textContent = invite ? `Scan to put your name on your ${board.kind}` : "Phones can join once the owner opens the station to the gym's network";
}

function showResult(hold) {
  const tile = tiles.get(hold.zone);
  if (!tile) return;
  tile.result = { ...hold, receivedAt: performance.now() };
  if (hold.personal_best && !(tile.activeHold ?? tile).hasPlayedFanfare) playFanfare();
}

function renderFrame() {
  tiles.forEach(renderTile);
  findElement("#sound").hidden = audio.state === "running" || !board || isStrokeModel();
  requestAnimationFrame(renderFrame);
}

for (const kind of ["click", "keydown"]) addEventListener(kind, () => audio.resume());
const invalidateTiles = () => tiles.forEach((tile) => (tile.isDrawn = false));
addEventListener("resize", invalidateTiles);
subscribeToEvents({ board: showBoard, live: showZones, hold: showResult, disconnect: invalidateTiles });
renderFrame();
