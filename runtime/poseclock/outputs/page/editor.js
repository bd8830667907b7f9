// The label editor, which saves a label file. It is appended to report.js in one script element.
/* global addLane, appendElement, data, getLabel, getPointerTime, isPhoto, queryElement, seekTo, updateBlock, video */
const rows = data.editor.rows.map(({ label, variant, start, end }) => ({ label: getLabel(label).name, variant: variant ?? "", start, end }));
const editLane = addLane("Your labels");
let hasUnsavedChanges = false;

const clampTime = (time) => Math.round(1000 * Math.min(Math.max(time, 0), data.duration)) / 1000;
const getLabelId = (name) => data.labels.find((label) => label.name.toLowerCase() === name.trim().toLowerCase())?.id ?? name.trim();

function findValidationError() {
  for (const [index, row] of rows.entries()) {
    if (!row.label.trim()) return `Row ${index + 1} needs a label.`;
    if (!isPhoto && !(row.end > row.start)) return `Row ${index + 1} must end after it starts.`;
    const other = rows.findIndex((before, otherIndex) => otherIndex < index && (isPhoto || (before.start < row.end && row.start < before.end)));
    if (other >= 0) return `Row ${index + 1} overlaps row ${other + 1}.`;
  }
  return "";
}

function renderEditor() {
  for (const row of rows) {
    updateBlock(row.block, { ...row, duration: row.end - row.start }, row.label, 3); // labels are in whole milliseconds
    row.block.style.setProperty("--colour", getLabel(getLabelId(row.label)).colour);
    row.block.append(...row.handles);
  }
  queryElement("#validation-error").textContent = findValidationError();
  queryElement("#save").disabled = Boolean(findValidationError());
}

function setRowValue(row, key, value) {
  row[key] = value;
  if (document.activeElement !== row.inputs[key]) row.inputs[key].value = value;
  hasUnsavedChanges = true;
  renderEditor();
}

function addHandle(row, key) {
  const handle = Object.assign(document.createElement("i"), { className: key, title: `Drag to move the ${key}` });
  handle.onclick = (event) => event.stopPropagation();
  handle.onpointerdown = (event) => {
    event.preventDefault();
    const drag = new AbortController();
    const onPointerMove = (moveEvent) => {
      setRowValue(row, key, clampTime(getPointerTime(editLane, moveEvent)));
      seekTo(row[key]);
    };
    addEventListener("pointermove", onPointerMove, { signal: drag.signal });
    for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => drag.abort(), { signal: drag.signal });
  };
  return handle;
}

function showRow(row) {
  const line = appendElement(queryElement("#rows"), "div", { className: "row" });
  row.inputs = {};
  for (const key of ["label", "variant"]) {
    const oninput = (event) => setRowValue(row, key, event.target.value);
    row.inputs[key] = appendElement(line, "input", { value: row[key], ariaLabel: key, placeholder: key, oninput });
    row.inputs[key].setAttribute("list", `${key}s`);
  }
  for (const key of isPhoto ? [] : ["start", "end"]) {
    const field = appendElement(line, "span");
    const oninput = (event) => {
      setRowValue(row, key, clampTime(event.target.valueAsNumber));
      if (Number.isFinite(row[key])) seekTo(row[key]);
    };
    const onchange = (event) => Number.isFinite(row[key]) && (event.target.value = row[key]);
    row.inputs[key] = appendElement(field, "input", { type: "number", step: "any", value: row[key], ariaLabel: key, oninput, onchange });
    appendElement(field, "button", { textContent: `${key} here`, onclick: () => setRowValue(row, key, clampTime(video.currentTime)) });
  }
  row.block = appendElement(editLane, "span");
  row.handles = ["start", "end"].map((key) => addHandle(row, key));
  const removeRow = () => {
    rows.splice(rows.indexOf(row), 1);
    line.remove();
    row.block.remove();
    hasUnsavedChanges = true;
    renderEditor();
  };
  appendElement(line, "button", { textContent: "Remove", onclick: removeRow });
}

function addRow() {
  const start = clampTime(Math.min(video.currentTime, data.duration - 0.5));
  rows.push({ label: rows.at(-1)?.label ?? "", variant: "", start, end: clampTime(start + 1) });
  showRow(rows.at(-1));
  hasUnsavedChanges = true;
  renderEditor();
  rows.at(-1).inputs.label.focus();
}

function saveLabels() {
  // A leading apostrophe keeps a spreadsheet from running text as a formula.
  const quoteCell = (text) => `"${text.replace(/^(?=\s*[-=+@])/, "'").replaceAll('"', '""')}"`;
  const lines = (rows.length ? rows.toSorted((a, b) => a.start - b.start) : [{ label: "none", variant: "" }]).map((row) => {
    const times = isPhoto || !rows.length ? ["", ""] : [row.start, row.end];
    return [quoteCell(data.editor.file), quoteCell(getLabelId(row.label)), ...times, quoteCell(row.variant), quoteCell(data.editor.athlete)].join();
  });
  const text = ["\ufeffvideo,label,start,end,variant,athlete", ...lines, ""].join("\n");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "labels.csv" }).click();
  hasUnsavedChanges = false;
}

for (const label of data.labels) appendElement(queryElement("#labels"), "option", { value: label.name });
for (const value of data.editor.variants) appendElement(queryElement("#variants"), "option", { value });
rows.forEach(showRow);
renderEditor();
queryElement("#add").onclick = addRow;
queryElement("#save").onclick = saveLabels;
window.onbeforeunload = (event) => (hasUnsavedChanges ? event.preventDefault() : undefined);
