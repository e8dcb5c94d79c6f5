"use strict";
// Turns and zooms the drawing of the bridge. The projection is view.py's.
const svg = document.getElementById("bridge");
const { width, height } = svg.viewBox.baseVal;
const margin = Number(svg.dataset.margin);
const numbers = (text) => text.split(",").map(Number);
const shapes = [...svg.querySelectorAll("[data-at]")].map((shape) => [shape, shape.dataset.at.split(" ").map(numbers)]);
let [turn, tilt] = numbers(svg.dataset.angles);
let centre = null; // the place that is zoomed in on
const ZOOM = Math.max(2, 1.5 / Number(svg.dataset.pen));

function project([x, y, z]) {
  const depth = x * Math.sin(turn) + y * Math.cos(turn);
  return [x * Math.cos(turn) - y * Math.sin(turn), -(z * Math.cos(tilt) + depth * Math.sin(tilt))];
}

function look(newTurn, newTilt) {
  [turn, tilt] = [newTurn, Math.max(-Math.PI / 2, Math.min(Math.PI / 2, newTilt))];
  const flat = shapes.map(([, places]) => places.map(project));
  const reach = (axis) => flat.flat().reduce((most, point) => Math.max(most, Math.abs(point[axis])), 1e-9);
  const scale = (centre ? ZOOM : 1) * Math.min((width / 2 - margin) / reach(0), (height / 2 - margin) / reach(1));
  const [x0, y0] = project(centre ?? [0, 0, 0]);
  shapes.forEach(([shape], i) => {
    const [[x1, y1], [x2, y2] = [x1, y1]] = flat[i].map(([x, y]) => [width / 2 + scale * (x - x0), height / 2 + scale * (y - y0)]);
    const attributes = { line: { x1, y1, x2, y2 }, circle: { cx: x1, cy: y1 }, text: { x: (x1 + x2) / 2, y: (y1 + y2) / 2 } };
    for (const [name, value] of Object.entries(attributes[shape.tagName])) shape.setAttribute(name, value.toFixed(1));
  });
}

let grip = null;
svg.addEventListener("pointerdown", (event) => {
  svg.setPointerCapture(event.pointerId);
  grip = { x: event.clientX, y: event.clientY, turn, tilt };
});
svg.addEventListener("pointermove", (event) => {
  if (grip) look(grip.turn + (event.clientX - grip.x) / 200, grip.tilt + (event.clientY - grip.y) / 200);
});
svg.addEventListener("lostpointercapture", () => (grip = null));
svg.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
  if (!step) return;
  event.preventDefault();
  look(turn + step[0] / 10, tilt + step[1] / 10);
});
for (const button of document.querySelectorAll("button[data-angles]")) {
  button.addEventListener("click", () => {
    centre = null;
    look(...numbers(button.dataset.angles));
  });
}
for (const row of document.querySelectorAll("tr[data-place]")) {
  row.addEventListener("click", () => {
    centre = numbers(row.dataset.place);
    look(turn, tilt);
    svg.scrollIntoView({ block: "nearest" });
  });
}
