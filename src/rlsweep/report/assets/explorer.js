// The curve explorer. Its form holds the state, and Vega-Lite's selections write to the form.

const extent = (values) => values.reduce(([low, high], v) => [Math.min(low, v), Math.max(high, v)], [Infinity, -Infinity]);
const within = (value, [low, high]) => Math.min(high, Math.max(low, value));

/** What the controls ask for, worked out. */
function chosenCurves(controls) {
  const figure = explorer.figures.find(({ key }) => key === controls.figure.value);
  const scope = figure.scopes.find(({ name }) => name === controls.scope.value) ?? figure.scopes[0];
  const axis = controls.axis.value;
  const curves = scope.curves
    .map((curve) => ({
      place: curve.variant,
      seeds: curve.seeds,
      label: variants[curve.variant].label + (axis === "wall_time_s" ? variants[curve.variant].marks : ""),
      points: pointsOf(curve, axis, controls.smoothing.value / 100, controls.band.value),
    }))
    .filter(({ points }) => points.length);
  // A band beyond every seed would pass the env's maximum.
  const every = curves.flatMap(({ points }) => points);
  const seen = extent(every.flatMap(({ least, most }) => [least, most]));
  for (const point of every) [point.low, point.high] = [within(point.low, seen), within(point.high, seen)];
  const picked = curves.filter(({ place }) => picks.has(place));
  const framed = (picked.length ? picked : curves).flatMap(({ points }) => points);
  const end = Math.max(1e-9, extent(framed.map(({ x }) => x))[1]);
  const zoom = [controls.from, controls.to].map((slider) => (end * slider.value) / 100);
  const inside = framed.filter(({ x }) => x >= zoom[0] && x <= zoom[1] * (1 + 1e-9));
  const stops = [...new Set(inside.map(({ x }) => x))].sort((a, b) => a - b);
  return { figure, scope, axis, curves, picked, end, zoom, stops, visible: inside.length ? inside : framed };
}

function curveChart({ figure, scope, axis, curves, picked, zoom, visible }, showSeeds, legend) {
  let [low, high] = extent(visible.flatMap((p) => (showSeeds ? [p.low, p.high, p.least, p.most] : [p.low, p.high])));
  // A target far away would flatten the curves.
  const { target } = scope;
  const targets = target !== null && target === within(target, [2 * low - high, 2 * high - low]) ? [target] : [];
  [low, high] = extent([low, high, ...targets]);
  const margin = (high - low) * 0.04 || Math.abs(high) * 0.1 || 1;

  const rows = (some) => some.flatMap(({ label, points }) => points.map((point) => ({ label, ...point })));
  const seedRows = (showSeeds ? picked : []).flatMap(({ label, seeds, points }, order) => {
    const shown = points.filter(({ x }) => x >= zoom[0] && x <= zoom[1]);
    return seeds.flatMap((seed, n) => {
      // Seeds often end at one value, so their numbers are spread along the curves.
      const along = (n + (order + 0.5) / picked.length) / seeds.length;
      const numbered = shown[Math.floor(shown.length * (0.3 + 0.68 * along))];
      return points.map((point) => ({ label, seed, x: point.x, y: point.seeds[n], numbered: point === numbered }));
    });
  });
  const numbers = { labelExpr: look.numberLabel, tickCount: 6, labelOverlap: true };
  const x = { field: "x", type: "quantitative", title: explorer.axes[axis], scale: { domain: zoom, nice: false }, axis: numbers };
  const y = {
    field: "y", type: "quantitative", title: figure.title, axis: figure.share ? { format: "~%", tickCount: 6 } : numbers,
    scale: { domain: [low - margin, high + margin], nice: false, zero: false },
  };
  const styled = (styleOf) => ({
    field: "label", legend: picked.length ? legend : null,
    scale: { domain: picked.map(({ label }) => label), range: picked.map(({ place }) => styleOf(place)) },
  });
  const [color, strokeDash] = [styled(colourOf), styled(dashOf)];
  const layer = (values, mark, encoding) => ({ data: { values }, mark: { clip: true, ...mark }, encoding: { x, y, ...encoding } });
  const [means, numbered] = [rows(picked), seedRows.filter((row) => row.numbered)];
  const [text, lines] = [{ field: "seed" }, { color, detail: { field: "seed" } }];
  const goal = targets.map((y) => ({ y, x: zoom[0] }));
  return {
    layer: [
      layer(rows(curves.filter((c) => !picks.has(c.place))), { type: "line", color: "#cfd3d8", strokeWidth: 1 }, { detail: { field: "label" } }),
      layer(means, { type: "area", opacity: picked.length > 4 ? 0.07 : 0.12 }, { y: { ...y, field: "low" }, y2: { field: "high" }, color }),
      layer(goal, { type: "rule", color: "#59636e", strokeDash: [4, 4] }, { x: undefined }),
      layer(goal, { type: "text", text: "target", color: "#59636e", align: "left", dx: 4, dy: 9 }),
      layer(seedRows, { type: "line", strokeWidth: 0.8, opacity: 0.6 }, lines),
      layer(means, { type: "line", strokeWidth: 2.2 }, { color, strokeDash }),
      layer(rows(picked.filter(({ points }) => points.length < 12)), { type: "circle", size: 30, opacity: 1 }, { color }),
      layer(numbered, { type: "text", fontSize: 11, stroke: "white", strokeWidth: 4 }, { text }),
      layer(numbered, { type: "text", fontSize: 11, fontWeight: "bold" }, { text, color }),
    ],
  };
}

/** Adds the cursor, and the selections that move it and that zoom. */
function withCursor({ layer }, { stops, zoom }) {
  const { x, y, color } = layer[5].encoding;
  const params = [
    { name: "hover", select: { type: "point", fields: ["stop"], on: "pointermove, pointerdown", clear: false } },
    { name: "brush", select: { type: "interval", encodings: ["x"], zoom: false, translate: false } },
  ];
  // A strip around each stop catches the pointer. `nearest` misjudges points that lie on one line.
  const edges = [zoom[0], ...stops.slice(1).map((stop, n) => (stops[n] + stop) / 2), zoom[1]];
  const strips = stops.map((stop, n) => ({ stop, x: edges[n], x2: edges[n + 1] }));
  return [
    ...layer,
    { data: { name: "cursor" }, mark: { type: "rule", color: "#8c939b" }, encoding: { x } },
    { data: { name: "dots" }, mark: { type: "circle", size: 64, opacity: 1, stroke: "white" }, encoding: { x, y, color } },
    { data: { values: strips }, mark: { type: "rect", opacity: 0, cursor: "crosshair" }, encoding: { x, x2: { field: "x2" } }, params },
  ];
}

function caption({ figure, axis, curves, picked }, controls) {
  const smoothing = controls.smoothing.disabled ? 0 : +controls.smoothing.value;
  const atTable = figure.ends && (controls.smoothing.disabled || smoothing === explorer.start.smoothing);
  return [
    figure.meaning,
    "Lines are means over seeds.",
    controls.band.value !== "none" && `Band: ${explorer.bands[controls.band.value]}.`,
    ["ci", "se", "sd"].includes(controls.band.value) && "It is cut at the extremes of all seeds.",
    smoothing && `Each point averages the steps before it, at most ${smoothing}% of the run.`,
    atTable && `A curve ends at the table's ${figure.ends}.`,
    picked.length < curves.length && "Grey variants are not picked.",
    picked.some(({ place }) => variants[place].sameAs) && axis !== "wall_time_s" && "Variants that learned identically hide each other.",
    axis === "wall_time_s" && explorer.flags,
  ].filter(Boolean).join(" ");
}

function startExplorer(form) {
  const controls = form.elements;
  const [holder, readout] = [form.querySelector(".chart"), form.querySelector("#readout tbody")];
  let shown, view, cursor = Infinity;
  const xText = (x) => number(x) + (shown.axis === "wall_time_s" ? " s" : "");
  const nearest = (values, x) => values.reduce((best, value, n) => (Math.abs(value - x) < Math.abs(values[best] - x) ? n : best), 0);

  function read() {
    const { stops, picked, figure, axis } = shown;
    controls.at.max = stops.length - 1;
    controls.at.value = cursor === Infinity ? stops.length - 1 : nearest(stops, cursor);
    const x = stops[controls.at.value] ?? shown.zoom[1];
    controls.atText.value = controls.at.ariaValueText = xText(x) + (axis === "wall_time_s" ? "" : ` ${explorer.axes[axis].toLowerCase()}`);
    const [dots, show] = [[], figure.share ? percent : number];
    readout.replaceChildren();
    for (const { place, label, seeds, points } of picked) {
      const point = x >= points[0].x && points[nearest(points.map((p) => p.x), x)];
      const row = readout.insertRow();
      const name = row.insertCell();
      name.innerHTML = `<svg width="22" height="8"><path d="M0 4h22" stroke-width="3" stroke="${colourOf(place)}" stroke-dasharray="${dashOf(place)}"/></svg>`;
      name.append(label);
      const band = point && point.low < point.high ? `${show(point.low)} to ${show(point.high)}` : "";
      for (const textContent of [point ? show(point.y) : "-", band]) Object.assign(row.insertCell(), { className: "n", textContent });
      if (!point) continue;
      const note = (textContent) => name.append(Object.assign(document.createElement("small"), { textContent }));
      if (Math.abs(x - point.x) > shown.end / 50) note(`${point === points.at(-1) ? "ends " : ""}at ${xText(point.x)}`);
      if (controls.seeds.checked) note(seeds.map((seed, n) => `seed\u00a0${seed}:\u00a0${show(point.seeds[n])}`).join(" · "));
      if (point.x >= shown.zoom[0]) dots.push({ label, x: point.x, y: point.y });
    }
    if (!picked.length) readout.insertRow().insertCell().textContent = "Pick a variant to read its values.";
    view?.data("cursor", [{ x }]).data("dots", dots).runAsync();
  }

  function zoomTo(from, to) {
    controls.from.value = Math.min(99, Math.floor(from));
    controls.to.value = Math.max(Math.ceil(to), +controls.from.value + 1);
    update();
  }

  const redraw = chart(
    holder,
    () => ({
      layer: withCursor(curveChart(shown, controls.seeds.checked, null), shown),
      height: holder.clientHeight,
      autosize: { type: "fit", contains: "padding" },
    }),
    (drawn) => {
      view = drawn;
      view.addSignalListener("hover", (_, { stop }) => stop && queueMicrotask(() => ((cursor = stop[0]), read())));
      read();
    },
  );

  function update() {
    const { scopes } = explorer.figures.find(({ key }) => key === controls.figure.value);
    const before = controls.scope.value;
    controls.scope.replaceChildren(...scopes.map(({ name }) => new Option(name, name, false, name === before)));
    controls.scope.parentElement.hidden = scopes.length < 2;
    controls.smoothing.disabled = !scopes[0].curves[0].counts;
    shown = chosenCurves(controls);
    controls.smoothingText.value = controls.smoothing.disabled ? "(training only)" : `${controls.smoothing.value}%`;
    [controls.fromText.value, controls.toText.value] = shown.zoom.map(xText);
    controls.whole.disabled = controls.to.value - controls.from.value === 100;
    controls.caption.value = caption(shown, controls);
    for (const box of form.querySelectorAll("[data-variant]")) {
      box.parentElement.hidden = !shown.scope.curves.some(({ variant }) => variant === +box.dataset.variant);
    }
    view = null;
    read();
    redraw();
  }

  form.onsubmit = (event) => event.preventDefault();
  form.oninput = ({ target }) => {
    if (target === controls.axis) cursor = Infinity;
    if (target === controls.at) {
      cursor = shown.stops[target.value];
      read();
    } else if (target === controls.from || target === controls.to) zoomTo(controls.from.value, controls.to.value);
    else if (target.name) update();
  };
  addEventListener("pointerup", () => {
    const [from, to] = view?.signal("brush").x?.map((x) => (100 * x) / shown.end) ?? [];
    if (to - from > (controls.to.value - controls.from.value) / 50) zoomTo(from, to);
  });
  controls.whole.onclick = holder.ondblclick = () => zoomTo(0, 100);
  controls.all.onclick = () => setPicked(shown.curves.map(({ place }) => place), true);
  controls.none.onclick = () => setPicked(shown.curves.map(({ place }) => place), false);
  document.addEventListener("picks", update);
  offerToSave(form.querySelector("figure"), () => ({
    ...curveChart(shown, controls.seeds.checked, { title: null, columns: 2, symbolType: "stroke", symbolOpacity: 1, symbolSize: 400, symbolLimit: 0 }),
    title: controls.scope.length > 1 ? shown.scope.name : undefined,
    width: 640,
    height: 340,
  }));
}
