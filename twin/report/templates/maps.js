"use strict";
const data = JSON.parse(document.getElementById("maps").textContent);

function decode(text, Type) {
  return new Type(Uint8Array.from(atob(text), (character) => character.charCodeAt(0)).buffer);
}

function thirds(array) {
  const size = array.length / 3;
  return [0, 1, 2].map((part) => array.subarray(part * size, (part + 1) * size));
}

const [x, y, z] = thirds(decode(data.points, Float32Array));
const corners = thirds(decode(data.faces, Uint32Array));
const surfaces = decode(data.surfaces, Uint8Array);

// x points to the lateral wall, y to the inferior wall and z to the base.
const EYES = {
  "Anterior": [0, -1.6, 0.75], "Inferior": [0, 1.6, 0.75], "Lateral": [1.7, 0, 0.5],
  "From the RV": [-1.7, 0, 0.5], "From the base": [0, -0.01, 1.9], "From the apex": [0, 0.01, -1.9],
};
const PARTS = { heart: [1, 2, 3, 4], endocardium: [2, 3], lv: [2], tree: [2, 3], torso: [1, 2, 3, 4] };
const LIGHTING = { ambient: 0.65, diffuse: 0.5, specular: 0.05, fresnel: 0 };
const PLOT_OPTIONS = { displayModeBar: false, responsive: true, scrollZoom: false };
const TISSUES = [["Healthy", "#d99a91"], ["Border zone", "#f2c744"], ["Core", "#44484d"]];

function mesh(keep, style) {
  const [i, j, k] = corners.map((nodes) => nodes.filter((_, face) => keep(face)));
  return i.length ? [{ type: "mesh3d", x, y, z, i, j, k, lighting: LIGHTING, hoverinfo: "skip", ...style }] : [];
}

function meshes(shown, quantity, visible, frame) {
  if (quantity === "tissue") {
    const tissue = decode(shown.tissue, Uint8Array);
    return TISSUES.flatMap(([name, color], kind) =>
      mesh((face) => visible(face) && tissue[face] === kind, { name, color, showlegend: true }));
  }
  const field = shown.fields[quantity];
  const levels = decode(field.levels, Uint16Array).subarray(frame * x.length, (frame + 1) * x.length);
  const intensity = Array.from(levels, (level) => field.low + field.step * (level === data.missing ? 0 : level));
  const known = (face) => corners.every((nodes) => levels[nodes[face]] !== data.missing);
  return [
    ...mesh((face) => visible(face) && known(face), {
      intensity, cmin: field.low, cmax: field.high, colorscale: data.colours[quantity],
      colorbar: { thickness: 12, len: 0.85 }, hoverinfo: "all", hovertemplate: `%{intensity:.${field.high > 2 ? 0 : 2}f}<extra></extra>`,
    }),
    ...mesh((face) => visible(face) && !known(face), { color: "#969696" }),
  ];
}

function scatter(points, style) {
  const along = (axis) => points.map((point) => point && point[axis]);
  return { type: "scatter3d", x: along(0), y: along(1), z: along(2), showlegend: false, hoverinfo: "skip", ...style };
}

function lines(paths, color, width) {
  return scatter(paths.flatMap((path) => [...path, null]), { mode: "lines", line: { color, width } });
}

// The torso is seen from the front, head up. Its rings rise from the hips, and start at the patient's left.
function fromTheFront(rings) {
  const direction = (from, to, length) => {
    const step = to.map((value, axis) => value - from[axis]);
    return step.map((value) => (value * length) / Math.hypot(...step));
  };
  const [ring, quarter] = [rings[0], (rings[0].length - 1) / 4];
  const middle = (points) => [0, 1, 2].map((axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length);
  return { eye: xyz(direction(ring[quarter], ring[3 * quarter], 2.1)), up: xyz(direction(middle(ring), middle(rings.at(-1)), 1)) };
}

function xyz([x, y, z]) {
  return { x, y, z };
}

function draw(map) {
  const shown = data.cases[map.dataset.case];
  const control = (name) => map.querySelector(`[name=${name}]`);
  const [quantity, view, slider] = [control("field").value, control("view").value, control("frame")];
  slider.parentElement.hidden = quantity !== "vm";
  if (quantity === "vm") {
    slider.max = shown.vm_times.length - 1;
    map.querySelector("output").value = `${shown.vm_times[slider.value]} ms`;
  }
  const part = control("surface").value;
  const wanted = PARTS[part];
  const traces = meshes(shown, quantity, (face) => wanted.includes(surfaces[face]), quantity === "vm" ? +slider.value : 0);
  traces.push(scatter(shown.sites ?? [], { mode: "markers", marker: { size: 7, color: "#fff", line: { color: "#000", width: 2 } } }));
  if (part === "tree") {
    traces.forEach((trace) => { if (trace.type === "mesh3d") trace.opacity = 0.3; });
    for (const [reached, color] of [[true, "#111"], [false, "#e0218a"]]) {
      const cables = shown.parents.map((parent, node) => [shown.tree[parent], shown.tree[node]]);
      traces.push(lines(cables.filter((_, node) => shown.reached[node] === reached), color, 4));
    }
  }
  if (part === "torso") {
    traces.push(lines(shown.torso, "#b9bec5", 2));
    traces.push(scatter(shown.electrodes, { mode: "markers+text", text: data.electrode_names, marker: { size: 3, color: "#111" } }));
  }
  const hidden = { visible: false };
  const camera = part === "torso" ? fromTheFront(shown.torso) : { eye: xyz(EYES[view].map((value) => 0.88 * value)) };
  control("view").disabled = part === "torso";
  Plotly.react(map.querySelector(".scene"), traces, {
    margin: { l: 0, r: 0, t: 0, b: 0 }, uirevision: view + (part === "torso"),
    scene: { aspectmode: "data", dragmode: "orbit", xaxis: hidden, yaxis: hidden, zaxis: hidden, camera },
  }, PLOT_OPTIONS);
}

// Browsers allow only a few WebGL scenes at once, so a map exists only while it is near the screen.
const watcher = new IntersectionObserver((entries) => entries.forEach(({ target, isIntersecting }) =>
  isIntersecting ? draw(target) : Plotly.purge(target.querySelector(".scene"))), { rootMargin: "900px" });

for (const map of document.querySelectorAll(".map")) {
  map.addEventListener("input", () => draw(map));
  watcher.observe(map);
}
