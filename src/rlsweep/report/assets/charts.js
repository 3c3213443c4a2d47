// Drawing and saving Vega-Lite charts, and the picks that they share.

/** The page's data, which `showPage` reads. */
let [variants, explorer, look] = [[], null, null];

/** Each picked variant's place in `variants`, and the number of its line style. */
const picks = new Map();
const colourOf = (place) => look.palette[picks.get(place) % look.palette.length];

/** A pick keeps its style. Variants of different envs are never drawn together, so may share one. */
function pick(place) {
  if (picks.has(place)) return;
  const rivals = [...picks].filter(([other]) => variants[other].family === variants[place].family);
  let style = 0;
  while (rivals.some(([, taken]) => taken === style)) style += 1;
  picks.set(place, style);
}

let readerPicked = false;

function setPicked(places, picked) {
  readerPicked = true;
  for (const place of places) picked ? pick(place) : picks.delete(place);
  document.dispatchEvent(new Event("picks"));
}

/** Picks follow their variants to new places. Until the reader picks, they are the page's own. */
function readData() {
  const before = [...picks].map(([place, style]) => [variants[place].name, style]);
  ({ variants, explorer, look } = JSON.parse(document.getElementById("data").textContent));
  picks.clear();
  for (const [name, style] of before) {
    const place = variants.findIndex((variant) => variant.name === name);
    if (place >= 0 && (readerPicked || variants[place].picked)) picks.set(place, style);
  }
  if (!readerPicked) variants.forEach(({ picked }, place) => picked && pick(place));
}

function embed(element, specification, places = [...picks.keys()]) {
  const rows = places.map((place) => ({ variant: variants[place].name, colour: colourOf(place) }));
  const whole = { config: look.config, ...specification, datasets: { ...specification.datasets, picks: rows } };
  // Vega-Lite warns of any fit beside a height in steps, even one of the width alone. So Vega is told instead.
  const autosize = whole.height?.step && whole.autosize;
  if (autosize) delete whole.autosize;
  const patch = (compiled) => (autosize ? { ...compiled, autosize } : compiled);
  return vegaEmbed(element, whole, { mode: "vega-lite", renderer: "svg", actions: false, patch });
}

let drawing = Promise.resolve();
const waiting = new Set();

/** Returns a function that draws `specify()` at the element's width. Resizing calls it too. */
function chart(element, specify, listen) {
  let drawn, width;
  async function draw() {
    waiting.delete(element);
    width = element.clientWidth;
    if (!width) return;
    const config = structuredClone(look.config);
    const specification = specify();
    config.axisBand.labelLimit = Math.min(340, width / 2);
    if (width < 500 && specification.height?.step) {
      // Names go above their rows, where they have the whole width.
      config.axisYPoint = { labelAlign: "left", labelPadding: 0, labelOffset: -12, labelFontSize: 11, labelLimit: width - 20 };
      specification.height.step = Math.max(32, specification.height.step);
    }
    config.legend.columns = Math.floor(width / 76);
    config.legend.labelLimit = Math.min(340, width - 110);
    element.style.minHeight = `${element.clientHeight}px`;
    drawn?.finalize();
    const autosize = { type: "fit-x", contains: "padding" };
    drawn = await embed(element, { autosize, ...specification, width, config });
    element.style.minHeight = "";
    listen(drawn.view);
  }
  function redraw() {
    if (waiting.has(element)) return;
    waiting.add(element);
    document.body.ariaBusy = "true";
    // The timeout lets the page paint and scroll between charts.
    const mine = drawing.then(() => new Promise((go) => setTimeout(go))).then(draw).catch(console.error);
    drawing = mine;
    mine.then(() => (document.body.ariaBusy = String(drawing !== mine)));
  }
  new ResizeObserver(() => element.clientWidth !== width && redraw()).observe(element);
  return redraw;
}

/** A saved figure has the same size whatever the window's. Its `usermeta` has its title and file name. */
function offerToSave(figure, specify) {
  for (const button of figure.querySelectorAll(".save button")) {
    button.onclick = async () => {
      const { usermeta, ...drawn } = specify();
      // Picks are left out, since their key is the page.
      const { view, finalize } = await embed(document.createElement("div"), { ...drawn, title: usermeta.title }, []);
      const href = await view.toImageURL(button.value, button.value === "png" ? 2 : 1);
      const download = `${usermeta.file}.${button.value}`;
      Object.assign(document.createElement("a"), { href, download }).click();
      finalize();
    };
  }
}
