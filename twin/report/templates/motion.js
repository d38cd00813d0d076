{
  const scan = JSON.parse(document.getElementById("scan").textContent);
  const section = document.getElementById("motion");
  const control = (name) => section.querySelector(`[name=${name}]`);
  const [slider, scene, curves] = [control("frame"), section.querySelector(".scene"), section.querySelector(".curves")];
  const COLOURS = { 1: "#35c46a", 2: "#ff4d4d", 3: "#4da3ff", 4: "#b9bec5" };
  const positions = Float32Array.from(decode(scan.points, Int16Array), (value) => value * scan.step);
  const triangles = thirds(decode(scan.faces, Uint16Array));
  const parts = decode(scan.parts, Uint8Array);
  const thickness = decode(scan.thickness.levels, Uint16Array);
  const count = positions.length / scan.frames.length / 3;
  const verticesAt = (frame) => thirds(positions.subarray(3 * count * frame, 3 * count * (frame + 1)));

  function drawCuts(pen, picture, [x, y, z]) {
    const [cx, cy, cz] = picture.corner;
    const [across, down, height] = picture.axes.map(([a, b, c]) =>
      x.map((_, vertex) => a * (x[vertex] - cx) + b * (y[vertex] - cy) + c * (z[vertex] - cz)));
    const paths = { 1: new Path2D(), 2: new Path2D(), 3: new Path2D(), 4: new Path2D() };
    parts.forEach((part, face) => {
      let started = false;
      for (let side = 0; side < 3; side++) {
        const from = triangles[side][face], to = triangles[(side + 1) % 3][face];
        if (height[from] < 0 === height[to] < 0) continue;
        const share = height[from] / (height[from] - height[to]);
        const at = (values) => values[from] + share * (values[to] - values[from]);
        paths[part][started ? "lineTo" : "moveTo"](at(across), at(down));
        started = true;
      }
    });
    pen.lineWidth = scan.width / 190;
    for (const part in paths) {
      pen.strokeStyle = COLOURS[part];
      pen.stroke(paths[part]);
    }
  }

  function drawContours(pen, picture, frame) {
    const points = decode(picture.points[frame], Int16Array);
    pen.fillStyle = pen.strokeStyle = picture.used[frame] ? "#ffe14d" : "#ff6fd8";
    for (let i = 0; i < points.length; i += 3) {
      pen.beginPath();
      pen.arc(points[i] * scan.step, points[i + 1] * scan.step, scan.width / (points[i + 2] ? 70 : 260), 0, 2 * Math.PI);
      points[i + 2] ? pen.stroke() : pen.fill();
    }
  }

  function drawPictures() {
    const frame = +slider.value;
    section.querySelectorAll(".pictures canvas").forEach((canvas, index) => {
      const [picture, pen, scale] = [scan.pictures[index], canvas.getContext("2d"), canvas.width / scan.width];
      pen.reset();
      pen.scale(scale, scale);
      pen.lineWidth = scan.width / 190;
      const side = picture.strip?.naturalWidth;
      if (side) pen.drawImage(picture.strip, 0, frame * side, side, side, 0, 0, scan.width, scan.width);
      if (control("cuts").checked) drawCuts(pen, picture, verticesAt(frame));
      if (control("contours").checked) drawContours(pen, picture, frame);
    });
  }

  function drawSurface() {
    const frame = +slider.value, [x, y, z] = verticesAt(frame);
    const shell = (wanted, style) => {
      const [i, j, k] = triangles.map((vertices) => vertices.filter((_, face) => wanted.includes(parts[face])));
      return { type: "mesh3d", x, y, z, i, j, k, lighting: LIGHTING, hoverinfo: "skip", ...style };
    };
    const { low, step } = scan.thickness;
    const intensity = Array.from(thickness.subarray(frame * count, (frame + 1) * count), (level) => low + step * level);
    const traces = control("surface").value === "cavities"
      ? [shell([2], { color: COLOURS[2] }), shell([3], { color: COLOURS[3] }), shell([1, 4], { color: COLOURS[4], opacity: 0.25 })]
      : [shell([1, 2, 3], { intensity, cmin: 2, cmax: 22, colorscale: data.colours.thickness, colorbar: { thickness: 12, len: 0.85 } }),
        shell([4], { color: COLOURS[4] })];
    const fixed = { visible: false, range: [-scan.width / 2, scan.width / 2] };
    Plotly.react(scene, traces, {
      margin: { l: 0, r: 0, t: 0, b: 0 }, uirevision: "kept",
      scene: { aspectmode: "cube", dragmode: "orbit", xaxis: fixed, yaxis: fixed, zaxis: fixed, camera: { eye: xyz([0, -1.15, 0.45]) } },
    }, PLOT_OPTIONS);
  }

  function drawCurves() {
    const line = (key, name, color, yaxis) => key in scan.curves ? [{ y: scan.curves[key], name, yaxis, mode: "lines+markers", marker: { size: 4 }, line: { color } }] : [];
    const now = scan.frames[slider.value];
    Plotly.react(curves, [
      ...line("lv", "LV", COLOURS[2], "y"), ...line("rv", "RV", COLOURS[3], "y"),
      ...line("circumferential", "Circumferential", "#7b4fc9", "y2"), ...line("longitudinal", "Longitudinal", "#e08a00", "y2"),
      ...("gls" in scan.curves ? line("gls", "GLS", "#14866d", "y2") : line("radial", "Radial", "#59616b", "y2")),
    ], {
      margin: { l: 55, r: 0, t: 10, b: 40 }, font: { family: "system-ui, sans-serif" },
      xaxis: { title: { text: "Frame" }, anchor: "y2", zeroline: false, dtick: Math.ceil(scan.curves.lv.length / 13) },
      yaxis: { title: { text: "Volume (ml)" }, domain: [0.48, 1], rangemode: "tozero" },
      yaxis2: { title: { text: "Strain (%)" }, domain: [0, 0.42] },
      shapes: [{ type: "line", x0: now, x1: now, yref: "paper", y0: 0, y1: 1, line: { color: "#b9bec5", width: 1 } }],
    }, PLOT_OPTIONS);
  }

  let near = false, timer = null;

  function show() {
    const frame = scan.frames[slider.value];
    const phase = scan.frames.length > 1 ? [" (end diastole)", " (end systole)"][scan.ends.indexOf(frame)] : "";
    section.querySelector("output").value = `Frame ${frame}${phase ?? ""}`;
    drawPictures();
    if (curves) drawCurves();
    if (near) drawSurface();
  }

  function advance() {
    slider.value = (+slider.value + 1) % scan.frames.length;
    show();
    timer = setTimeout(advance, 1000 / scan.frames.length);
  }

  control("play").addEventListener("click", ({ target }) => {
    timer ? (timer = clearTimeout(timer)) : advance();
    target.textContent = timer ? "Pause" : "Play";
  });
  section.addEventListener("input", show);
  new IntersectionObserver((entries) => {
    near = entries.at(-1).isIntersecting;
    near ? drawSurface() : Plotly.purge(scene);
  }, { rootMargin: "900px" }).observe(scene);
  slider.max = scan.frames.length - 1;
  slider.value = scan.frames.indexOf(scan.ends[0]);
  show();
  for (const picture of scan.pictures.filter(({ image }) => image)) {
    picture.strip = Object.assign(new Image(), { onload: drawPictures, src: picture.image });
  }
}
