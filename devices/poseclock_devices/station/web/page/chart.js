/** Return an SVG line chart of each day's best duration, or of its count if `unit` is empty. */
function createProgressChart(days, unit = " s") {
  const [width, height, left, right, top, bottom] = [330, 190, 38, 12, 12, 26];
  const createShape = (tag, attributes, ...children) => {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.append(...children);
    return element;
  };
  const best = Math.max(...days.map((day) => day.best));
  const step = [unit ? 0.5 : 1, 1, 2, 5, 10, 20, 30, 60, 120, 300, 1200].find((size) => best / size <= 4) ?? Math.ceil(best / 4);
  const steps = Math.ceil(best / step) || 1;
  const times = days.map((day) => Date.parse(`${day.day}T12:00`));
  const [first, last] = [times[0], times[times.length - 1]];
  const toX = (time) => left + (width - left - right) * (last > first ? (time - first) / (last - first) : 0.5);
  const toY = (value) => height - bottom - ((height - top - bottom) * value) / (steps * step);
  const formatDate = (time) => new Date(time).toLocaleDateString([], { day: "numeric", month: "short", year: "numeric" });
  const grid = Array.from({ length: steps + 1 }, (_, index) => index * step).flatMap((value) => [
    createShape("line", { x1: left, x2: width - right, y1: toY(value), y2: toY(value) }),
    createShape("text", { x: left - 6, y: toY(value) + 4, "text-anchor": "end" }, `${value}${unit}`),
  ]);
  const dateLabels = last > first ? [[first, "start"], [last, "end"]] : [[first, "middle"]];
  const points = days.map((day, index) => {
    const style = day.best === best ? { r: 5, class: "top" } : { r: days.length > 60 ? 0 : 3 };
    return createShape("circle", { cx: toX(times[index]), cy: toY(day.best), ...style }, createShape("title", {}, `${formatDate(times[index])}: ${+day.best.toFixed(1)}${unit}`));
  });
  return createShape(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `Each day, up to ${+best.toFixed(1)}${unit}` },
    ...grid,
    ...dateLabels.map(([time, anchor]) => createShape("text", { x: toX(time), y: height - 6, "text-anchor": anchor }, formatDate(time))),
    createShape("polyline", { points: days.map((day, index) => `${toX(times[index])},${toY(day.best)}`).join(" ") }),
    ...points,
  );
}
