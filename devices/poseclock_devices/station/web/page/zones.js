/* global createButton, createElement, sendRequest */

const MIN_ZONE_SIDE = 0.04; // a fraction of the image; a smaller drag is ignored as accidental
const IMAGE_INTERVAL_MS = 1500;

/** Return an editor with one camera's image, its zones and their list. It modifies `layout.zones` in place. */
function createZoneEditor(camera, layout, onChange) {
  const image = createElement("img", { alt: "The camera's picture" });
  const [preview, list] = [createElement("div", { className: "preview" }), createElement("ul", { className: "list" })];
  const getCameraZones = () => layout.zones.filter((zone) => zone.camera === camera);
  let draft = null;

  const createOutline = ({ name, box: [x0, y0, x1, y1] }) => {
    const element = createElement("div", { className: "box" }, name ? createElement("span", {}, name) : null);
    element.style.inset = [y0, 1 - x1, 1 - y1, x0].map((edge) => `${100 * edge}%`).join(" ");
    return element;
  };
  const drawZones = () => preview.replaceChildren(image, ...[...getCameraZones(), ...(draft ? [draft] : [])].map(createOutline));
  const createRow = (zone) => {
    const name = createElement("input", { className: "grow", value: zone.name, maxLength: 40, required: true, ariaLabel: "Zone's name" });
    name.oninput = () => {
      zone.name = name.value;
      drawZones();
      onChange();
    };
    return createElement("li", { className: "row" }, name, createButton("Remove", () => setZones(layout.zones.filter((other) => other !== zone)), "danger"));
  };
  const renderEditor = () => {
    drawZones();
    list.replaceChildren(...getCameraZones().map(createRow));
  };
  const setZones = (zones) => {
    layout.zones = zones;
    renderEditor();
    onChange();
  };

  const getPointerPosition = (event) => {
    const { left, top, width, height } = preview.getBoundingClientRect();
    return [(event.clientX - left) / width, (event.clientY - top) / height].map((value) => +Math.min(Math.max(value, 0), 1).toFixed(3));
  };
  preview.onpointerdown = (event) => {
    if (!image.naturalWidth) return;
    preview.setPointerCapture(event.pointerId);
    draft = { from: getPointerPosition(event), box: [...getPointerPosition(event), ...getPointerPosition(event)] };
  };
  preview.onpointermove = (event) => {
    if (!draft) return;
    const [[x0, y0], [x1, y1]] = [draft.from, getPointerPosition(event)];
    draft.box = [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
    drawZones();
  };
  preview.onpointerup = preview.onpointercancel = (event) => {
    const box = draft?.box;
    draft = null;
    if (!box || event.type !== "pointerup" || Math.min(box[2] - box[0], box[3] - box[1]) < MIN_ZONE_SIDE) return drawZones();
    let number = 1;
    while (layout.zones.some((zone) => zone.name === `Zone ${number}`)) number += 1;
    setZones([...layout.zones, { name: `Zone ${number}`, camera, box }]);
  };

  const loadImage = async () => {
    const response = document.hidden ? null : await sendRequest("GET", `/api/owner/picture?camera=${encodeURIComponent(camera)}`).catch(() => null);
    const jpeg = response?.ok && (await response.blob().catch(() => null));
    if (jpeg) {
      URL.revokeObjectURL(image.src);
      image.src = URL.createObjectURL(jpeg);
    } else if (!document.hidden) image.removeAttribute("src");
    setTimeout(loadImage, IMAGE_INTERVAL_MS);
  };
  loadImage();
  renderEditor();
  return createElement("section", { className: "camera" }, createElement("b", {}, camera), preview, list);
}
