// The curve explorer. Its form holds the state, which it hands to the chart of explorer.py.

const extent = (values) => values.reduce(([low, high], v) => [Math.min(low, v), Math.max(high, v)], [Infinity, -Infinity]);
const within = (value, [low, high]) => Math.min(high, Math.max(low, value));

/** What the controls ask for, worked out. The zoom of `before` stays on its steps as curves grow. */
function chosenCurves(controls, before) {
  const figure = explorer.figures.find(({ key }) => key === controls.figure.value);
  const scope = figure.scopes.find(({ name }) => name === controls.scope.value) ?? figure.scopes[0];
  const axis = controls.axis.value;
  const curves = scope.curves
    .map((curve) => ({
      place: curve.variant,
      seeds: curve.seeds,
      running: curve.running,
      label: (curve.running ?? variants[curve.variant].label) + (axis === "wall_time_s" ? variants[curve.variant].marks : ""),
      points: pointsOf(curve, axis, controls.smoothing.value / 100, controls.band.value),
    }))
    .filter(({ points }) => points.length);
  // A band beyond every seed would pass the env's maximum.
  const every = curves.flatMap(({ points }) => points);
  const seen = extent(every.flatMap(({ values }) => values));
  for (const point of every) [point.low, point.high] = [within(point.low, seen), within(point.high, seen)];
  const picked = curves.filter(({ place }) => picks.has(place));
  const framed = (picked.length ? picked : curves).flatMap(({ points }) => points);
  const end = Math.max(1e-9, extent(framed.map(({ x }) => x))[1]);
  const stays = before?.axis === axis && before.scope.name === scope.name && before.range[0] < end;
  const range = stays ? before.range : [(end * controls.from.value) / 100, controls.to.value < 100 ? (end * controls.to.value) / 100 : Infinity];
  const zoom = [range[0], Math.min(range[1], end)];
  const inside = framed.filter(({ x }) => x >= zoom[0] && x <= zoom[1] * (1 + 1e-9));
  const stops = [...new Set(inside.map(({ x }) => x))].sort((a, b) => a - b);
  return { figure, scope, axis, curves, picked, end, range, zoom, stops, visible: inside.length ? inside : framed };
}

/** The chart with the points and the view that `curve_chart` in curve_charts.py asks for. */
function filled(chart, { figure, scope, axis, curves, picked, zoom, stops, visible }, seeds) {
  const points = curves.flatMap(({ place, points, ...curve }) => points.map((point) => ({ ...curve, ...point, style: picks.get(place) })));
  const value = {
    series: picked
      .filter(({ place }, n) => place !== picked[n - 1]?.place)
      .map(({ label, place, running }) => ({ label: running ? variants[place].label : label, style: picks.get(place) })),
    extent: extent(visible.flatMap(({ low, high, values }) => [low, high, ...(seeds ? values : [])])),
    zoom, lines: scope.lines, labelHeight: 0.055, share: figure.share, seeds, numbered: true, dots: 11,
  };
  const { x, y } = chart.encoding;
  return {
    ...structuredClone(chart),
    encoding: { x: { ...x, title: explorer.axes[axis] }, y: { ...y, title: figure.title } },
    params: [{ name: "view", value }],
    datasets: { points, stops: stops.map((stop) => ({ stop })) },
  };
}

const dashOf = (place) => explorer.dashes[Math.floor(picks.get(place) / look.palette.length) % explorer.dashes.length];

function caption({ figure, scope, axis, curves, picked }, controls) {
  const smoothing = controls.smoothing.disabled ? 0 : +controls.smoothing.value;
  const atTable = figure.ends && (controls.smoothing.disabled || smoothing === explorer.start.smoothing);
  return [
    figure.meaning,
    curves.some(({ running }) => running) ? "A thick line is the mean of the finished seeds, and a thin one a seed that is running." : "Lines are means over seeds.",
    controls.band.value !== "none" && `Band: ${explorer.bands[controls.band.value]}.`,
    ["ci", "se", "sd"].includes(controls.band.value) && "It is cut at the extremes of all seeds.",
    smoothing && `Each point averages the steps before it, at most ${smoothing}% of the run.`,
    atTable && `A curve ends at the table's ${figure.ends}.`,
    scope.lines.some(({ baseline }) => baseline) && "Dashed lines are the baselines' means.",
    picked.some(({ points }) => points.some(({ lesson }) => lesson)) && "Diamonds mark new lessons, and training before the last is on an easier env.",
    picked.length < curves.length && "Grey variants are not picked.",
    picked.some(({ place }) => variants[place].sameAs) && axis !== "wall_time_s" && "Variants that learned identically hide each other.",
    axis === "wall_time_s" && explorer.flags,
  ].filter(Boolean).join(" ");
}

/** Two fingers stretch the x axis: `stretch` gets the share of its width that the frame would show. */
function onPinch(element, shareAt, stretch, finish) {
  const fingers = new Map();
  let start, frame;
  function track(event) {
    if (event.pointerType !== "touch") return;
    if (event.isPrimary && event.type === "pointerdown") fingers.clear();
    fingers.set(event.pointerId, shareAt(event.clientX));
    if (fingers.size !== 2) return;
    // The chart would take it for a drag.
    event.stopPropagation();
    const [a, b] = extent([...fingers.values()]);
    if (event.type === "pointerdown") start = [a, b];
    const scale = (start[1] - start[0]) / (b - a);
    if (scale > 0 && scale < Infinity) stretch((frame = [start[0] - a * scale, start[0] + (1 - a) * scale]));
  }
  function release() {
    fingers.clear();
    if (frame) finish(frame);
    frame = null;
  }
  for (const type of ["pointerdown", "pointermove"]) element.addEventListener(type, track, true);
  for (const type of ["pointerup", "pointercancel"]) element.addEventListener(type, release, true);
}

/** The title and the file name of the curves as they are shown, like those of saving.py. */
function savedAs(shown, controls) {
  const scope = controls.scope.length > 1 ? shown.scope.name : "";
  const sweep = document.querySelector("h1").textContent;
  const words = (text) => (text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? []).join("-").slice(0, 30);
  const env = scope && `${words(scope)}-${controls.scope.selectedIndex + 1}`;
  const file = [words(sweep), words(shown.figure.key), env, shown.axis !== "env_steps" && words(shown.axis)].filter(Boolean).join("-");
  const text = `${sweep}: ${shown.figure.title}${scope && ` (${scope})`}`;
  const subtitle = caption(shown, controls).match(/\S.{0,100}(?=\s|$)|\S+/g);
  return { file, title: { text, subtitle, subtitleColor: "#59636e", subtitleFontSize: 12, offset: 10 } };
}

function startExplorer(form) {
  const controls = form.elements;
  const [holder, readout] = [form.querySelector(".chart"), form.querySelector("#readout tbody")];
  /** What the reader chose in each menu. New data may come with other defaults. */
  const chosen = new Map();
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
    for (const { place, label, seeds, points, running } of picked) {
      const point = x >= points[0].x && points[nearest(points.map((p) => p.x), x)];
      const row = readout.insertRow();
      const name = row.insertCell();
      name.innerHTML = `<svg width="22" height="8"><path d="M0 4h22" stroke-width="${running ? 1.5 : 3}" stroke="${colourOf(place)}" stroke-dasharray="${dashOf(place)}"/></svg>`;
      name.append(label);
      const band = point && point.low < point.high ? `${show(point.low)} to ${show(point.high)}` : "";
      for (const textContent of [point ? show(point.y) : "-", band]) Object.assign(row.insertCell(), { className: "n", textContent });
      if (!point) continue;
      const note = (textContent) => name.append(Object.assign(document.createElement("small"), { textContent }));
      if (Math.abs(x - point.x) > shown.end / 50) note(`${point === points.at(-1) ? "ends " : ""}at ${xText(point.x)}`);
      if (controls.seeds.checked) note(seeds.map((seed, n) => `seed\u00a0${seed}:\u00a0${show(point.values[n])}`).join(" · "));
      if (point.x >= shown.zoom[0]) dots.push({ style: picks.get(place), x: point.x, y: point.y });
    }
    if (!picked.length) readout.insertRow().insertCell().textContent = "Pick a variant to read its values.";
    view?.data("cursor", [{ x }]).data("dots", dots).runAsync();
  }

  function zoomTo(from, to) {
    controls.from.value = Math.min(99, Math.floor(from));
    controls.to.value = Math.max(Math.ceil(to), +controls.from.value + 1);
    shown = null;
    update();
  }

  const redraw = chart(
    holder,
    () => ({ ...filled(explorer.chart, shown, controls.seeds.checked), height: holder.clientHeight }),
    (drawn) => {
      view = drawn;
      view.addSignalListener("hover", (_, { stop }) => stop && queueMicrotask(() => ((cursor = stop[0]), read())));
      read();
    },
  );

  function update() {
    if (!form.isConnected) return;
    for (const [menu, value] of chosen) if ([...menu.options].some((option) => option.value === value)) menu.value = value;
    const { scopes } = explorer.figures.find(({ key }) => key === controls.figure.value);
    const before = controls.scope.value;
    if (scopes.length !== controls.scope.length || scopes.some(({ name }, n) => name !== controls.scope[n].value)) {
      controls.scope.replaceChildren(...scopes.map(({ name }) => new Option(name, name, false, name === before)));
    }
    controls.scope.parentElement.hidden = scopes.length < 2;
    controls.smoothing.disabled = !scopes[0].curves[0].counts;
    shown = chosenCurves(controls, shown);
    [controls.from.value, controls.to.value] = shown.zoom.map((x) => Math.round((100 * x) / shown.end));
    controls.smoothingText.value = controls.smoothing.disabled ? "(training only)" : `${controls.smoothing.value}%`;
    [controls.fromText.value, controls.toText.value] = shown.zoom.map(xText);
    controls.whole.disabled = shown.range[0] === 0 && shown.range[1] === Infinity;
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
    if (target.options) chosen.set(target, target.value);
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
  const stretched = (frame) => frame.map((share) => within(shown.zoom[0] + share * (shown.zoom[1] - shown.zoom[0]), [0, shown.end]));
  onPinch(
    holder,
    (x) => view && (x - holder.getBoundingClientRect().left - view.padding().left - view.origin()[0]) / view.width(),
    (frame) => view?.signal("view", { ...view.signal("view"), zoom: stretched(frame) }).runAsync(),
    (frame) => zoomTo(...stretched(frame).map((x) => (100 * x) / shown.end)),
  );
  controls.whole.onclick = holder.ondblclick = () => zoomTo(0, 100);
  for (const button of [controls.all, controls.none]) {
    button.onclick = () => inPlace(button, () => setPicked(shown.curves.map(({ place }) => place), button === controls.all));
  }
  document.addEventListener("picks", update);
  offerToSave(form.querySelector("figure"), () => ({ ...filled(explorer.saved, shown, controls.seeds.checked), usermeta: savedAs(shown, controls) }));
}
