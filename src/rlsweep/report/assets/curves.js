// The arithmetic that a slider has to redo. It follows analysis/curves.py and wording.py, and tests compare them.

const sum = (values) => values.reduce((total, value) => total + value, 0);

/** At each point, the mean of the last `share` of the steps so far, or further back for few records. */
function smoothed(means, counts, share) {
  const width = (points) => Math.max(1, Math.ceil(share * points - 1e-9));
  let held = null;
  return means.map((_, point) => {
    let [total, count] = [0, 0];
    for (let back = 0; back <= point && back < width(means.length); back++) {
      if (back >= width(point + 1) && count >= explorer.fewestRecords) break;
      total += counts[point - back] * means[point - back];
      count += counts[point - back];
    }
    return (held = count ? total / count : held);
  });
}

/** Where some env steps lie on an axis. A clock has its values at equal steps. */
function position(clock, axis, steps) {
  const last = clock.env_steps.length - 1;
  const at = Math.min(last, (steps / clock.env_steps[last]) * last);
  const before = Math.min(last - 1, Math.floor(at));
  const [start, end] = clock[axis].slice(before, before + 2);
  return axis === "env_steps" ? steps : start + (end - start) * (at - before);
}

/** A variant's points, wherever every seed has a value and any has a new record. */
function pointsOf(curve, axis, smoothing, band) {
  const clock = explorer.clocks[curve.clock];
  const lines = curve.means.map((means, n) => (curve.counts ? smoothed(means, curve.counts[n], smoothing) : means));
  const points = (curve.steps ?? clock.env_steps.slice(1)).flatMap((steps, point) => {
    const seeds = lines.map((line) => line[point]);
    const news = point === lines[0].length - 1 || (curve.counts?.some((counts) => counts[point]) ?? true);
    if (seeds.includes(null) || !news) return [];
    const [y, least, most] = [sum(seeds) / seeds.length, Math.min(...seeds), Math.max(...seeds)];
    const agree = most - least <= 1e-9 * Math.max(most, -least);
    const sd = agree ? 0 : Math.sqrt(sum(seeds.map((value) => (value - y) ** 2)) / (seeds.length - 1));
    const se = sd / Math.sqrt(seeds.length);
    const ci = agree ? 0 : se * explorer.tQuantiles[seeds.length];
    const half = { ci, se, sd, none: 0 }[band];
    const [low, high] = band === "range" ? [least, most] : [y - half, y + half];
    return { x: position(clock, axis, steps), y, low, high, values: seeds };
  });
  for (const steps of points.length ? clock.lessons : []) {
    (points.find(({ x }) => x >= position(clock, axis, steps)) ?? points.at(-1)).lesson = true;
  }
  return points;
}

function number(value) {
  if (Math.abs(value) >= 1e12 || (value && Math.abs(value) < 1e-4)) return value.toExponential(2);
  if (Math.abs(value) < 99.95) return String(+value.toPrecision(3));
  return value.toLocaleString("en", { maximumFractionDigits: 0, roundingMode: "halfEven" });
}

function percent(share) {
  const text = share.toLocaleString("en", { style: "percent", roundingMode: "halfEven" });
  if (text === "100%" && share < 1 - 1e-9) return ">99%";
  return text === "0%" && share > 1e-9 ? "<1%" : text;
}
