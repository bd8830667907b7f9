"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const queryElement = (selector) => document.querySelector(selector);
const video = queryElement("video");
const canvas = queryElement("canvas");
const isPhoto = "photo" in data.media;
const labels = new Map(
  data.labels.map((label, index) => [
    label.id,
    { name: label.name, colour: index ? `hsl(${(index * 163.6) % 360} 75% 66%)` : "#8b97a7" },
  ]),
);
const getLabel = (id) => labels.get(id) ?? { name: id, colour: "#e9edf2" }; // a label file may have labels that the model lacks
const formatSeconds = (time, digits = 2) => `${formatFixed(time, digits)} s`;

// Format as Python does, which rounds an exact tie such as 0.625 to even. toFixed alone rounds it up.
function formatFixed(value, digits) {
  const isTie = Math.abs(value * 2 ** (digits + 1)) % 2 === 1;
  return (isTie ? (2 * Math.round((value * 10 ** digits) / 2)) / 10 ** digits : value).toFixed(digits);
}

function appendElement(parent, tag, properties = {}, label = null) {
  const element = parent.appendChild(Object.assign(document.createElement(tag), properties));
  if (label) element.style.setProperty("--colour", getLabel(label).colour);
  return element;
}

const showWarning = (text) => appendElement(queryElement("#warnings"), "p", { textContent: text });

function seekTo(time) {
  video.currentTime = time;
  renderAtTime(time);
}

function loadMedia() {
  queryElement("#stage").style.setProperty("--aspect", data.size[0] / data.size[1]);
  if (isPhoto) {
    video.replaceWith(Object.assign(new Image(), { src: `data:image/jpeg;base64,${data.media.photo}`, alt: "The photo" }));
    queryElement("#controls").hidden = queryElement("#timelines-panel").hidden = true;
  } else if (data.media.link) {
    video.src = data.media.link;
    video.onerror = () => showWarning("this video is long, so the page links to it: it has moved, or this browser cannot play it");
  } else {
    const bytes = Uint8Array.from(atob(data.media.video), (letter) => letter.charCodeAt(0));
    video.src = URL.createObjectURL(new Blob([bytes], { type: "video/mp4" }));
  }
}

function renderSegmentList() {
  if (data.tally) {
    queryElement("#holds-panel h2").textContent = "Strokes";
    queryElement("#add").textContent = "Add a stroke";
    queryElement("#holds").before(...data.tally.map((text) => Object.assign(document.createElement("p"), { className: "tally", textContent: text.replace(/(\d) |(?<= a) /g, "$1\u00a0") })));
  } else if (!data.holds.length) queryElement("#holds").textContent = isPhoto ? "No skill was found." : "No hold was found.";
  return data.holds.map((hold, index) => {
    const button = appendElement(queryElement("#holds"), "button", { className: "hold", onclick: () => seekTo(hold.start + 0.001) }, hold.label);
    const span = isPhoto ? "" : `${formatSeconds(hold.start)} to ${formatSeconds(hold.end)} · `;
    appendElement(button, "span", { textContent: labels.get(hold.label).name });
    appendElement(button, "b", { textContent: isPhoto ? "" : data.tally ? index + 1 : formatSeconds(hold.duration) });
    appendElement(button, "small", { textContent: `${span}${formatFixed(hold.confidence * 100, 0)}%` });
    appendElement(button, "small", { textContent: data.tally ? `track ${hold.track}` : hold.form });
    return button;
  });
}

function renderProbabilityBars() {
  return data.labels.map((label) => {
    const row = appendElement(queryElement("#probabilities"), "div", { className: "probability" }, label.id);
    appendElement(row, "span", { textContent: label.name });
    return { percentage: appendElement(row, "span"), bar: appendElement(row, "i") };
  });
}

const getPointerTime = (lane, event) => ((event.clientX - lane.getBoundingClientRect().left) / lane.clientWidth) * data.duration;

function addLane(name) {
  appendElement(queryElement("#timelines"), "span", { textContent: name });
  const lane = appendElement(queryElement("#timelines"), "div", { className: "lane", ariaLabel: name });
  lane.onclick = (event) => seekTo(getPointerTime(lane, event));
  return lane;
}

function updateBlock(block, { start, end, duration }, text, digits = 2) {
  Object.assign(block, { textContent: text, title: `${text}, ${formatSeconds(start, digits)} to ${formatSeconds(end, digits)}` });
  block.style.left = `${(100 * start) / data.duration}%`;
  block.style.width = `${(100 * Math.max(duration, 0)) / data.duration}%`;
}

function drawTimelines() {
  for (const [name, segments] of Object.entries(data.timelines)) {
    const lane = addLane(name);
    for (const segment of segments) updateBlock(appendElement(lane, "span", {}, segment.label), segment, getLabel(segment.label).name);
    if (data.tally) for (const block of lane.children) block.textContent = block.textContent[0];
  }
}

function stepFrames(frames) {
  video.pause();
  seekTo(Math.min(Math.max(video.currentTime + frames * data.step, 0), data.duration));
}

// Return a track's joints and probabilities at `time`, in a list that is empty if it has no pose. Joints are interpolated linearly.
function interpolatePerson({ id, observations }, time) {
  let [low, high] = [0, observations.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (observations[middle].t <= time) low = middle + 1;
    else high = middle;
  }
  const [before, after] = [observations[low - 1], observations[low]];
  if (!before?.xy) return [];
  const fraction = after?.xy ? (time - before.t) / (after.t - before.t) : 0;
  const xy = before.xy.map((point, joint) => point.map((value, axis) => value + (fraction && fraction * (after.xy[joint][axis] - value))));
  return [{ id, xy, p: before.p }];
}

function drawSkeletons(people, holds) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const context = canvas.getContext("2d");
  const unit = Math.max(...data.size) / 260;
  context.scale(canvas.width / data.size[0], canvas.height / data.size[1]);
  context.lineCap = "round";
  for (const { id, xy } of people) {
    const hold = holds.find((candidate) => candidate.track === id);
    context.beginPath();
    context.arc(...xy[0], unit, 0, 2 * Math.PI);
    for (const [from, to] of data.bones) {
      context.moveTo(...xy[from]);
      context.lineTo(...xy[to]);
    }
    for (const [colour, width] of [["#11151b", 1.8], [hold ? labels.get(hold.label).colour : "#fff", 1]]) {
      Object.assign(context, { strokeStyle: colour, lineWidth: width * unit }).stroke();
    }
  }
}

function renderAtTime(time) {
  const holds = data.holds.filter((hold) => isPhoto || (hold.start <= time && time < hold.end));
  const people = data.tracks.flatMap((track) => interpolatePerson(track, time));
  const classified = data.tracks.flatMap((track) => interpolatePerson(track, time + data.delay));
  const athlete = classified.find((person) => person.id === holds[0]?.track) ?? classified.sort((a, b) => a.p[0] - b.p[0])[0];
  drawSkeletons(people, holds);
  bars.forEach(({ percentage, bar }, index) => {
    percentage.textContent = athlete ? `${athlete.p[index]}%` : "–";
    bar.style.setProperty("--fraction", `${athlete?.p[index] ?? 0}%`);
  });
  buttons.forEach((button, index) => (button.ariaCurrent = holds.includes(data.holds[index])));
  const clock = Object.assign(queryElement("#clock"), { hidden: !holds.length });
  if (holds.length) {
    const { name, colour } = labels.get(holds[0].label);
    clock.textContent = isPhoto ? name : `${name} ${data.tally ? data.holds.indexOf(holds[0]) + 1 : formatSeconds(time - holds[0].start)}`;
    clock.style.setProperty("--colour", colour);
  }
  queryElement("#timelines").style.setProperty("--position", `${(100 * time) / data.duration}%`);
  queryElement("#time").textContent = `${formatFixed(time, 2)} / ${formatSeconds(data.duration)}`;
  queryElement("#seek").value = time;
}

function renderPlayback() {
  renderAtTime(video.currentTime);
  queryElement("#play").textContent = video.paused ? "Play" : "Pause";
  if (!video.paused) requestAnimationFrame(renderPlayback);
}

data.warnings.forEach(showWarning);
loadMedia();
drawTimelines();
const buttons = renderSegmentList();
const bars = renderProbabilityBars();
Object.assign(queryElement("#seek"), { max: data.duration, oninput: (event) => seekTo(event.target.valueAsNumber) });
queryElement("#play").onclick = canvas.onclick = () => isPhoto || (video.paused ? video.play() : video.pause());
queryElement("#back").onclick = () => stepFrames(-1);
queryElement("#ahead").onclick = () => stepFrames(1);
video.onplay = renderPlayback;
video.onseeked = window.onresize = () => renderAtTime(video.currentTime);
renderAtTime(0);
