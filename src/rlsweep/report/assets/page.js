"use strict";

async function drawCharts() {
  for (const chart of document.querySelectorAll(".chart")) {
    const specification = JSON.parse(chart.nextElementSibling.textContent);
    await vegaEmbed(chart, specification, { renderer: "svg", actions: false }).catch(console.error);
    // Let the page paint and scroll between charts.
    await new Promise((resume) => setTimeout(resume));
  }
  document.body.dataset.drawn = "true";
}

function sortBy(heading) {
  const numeric = heading.classList.contains("n");
  const before = heading.getAttribute("aria-sort");
  const descending = before ? before === "ascending" : numeric;
  for (const other of heading.parentElement.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");

  const body = heading.closest("table").tBodies[0];
  const key = (row) => {
    const cell = row.cells[heading.cellIndex];
    return numeric ? cell.dataset.sort : cell.textContent;
  };
  const compare = (a, b) => {
    // Missing figures come last either way.
    if (a === "" || b === "") return (a === "") - (b === "");
    const order = numeric ? a - b : a.localeCompare(b, "en", { numeric: true });
    return descending ? -order : order;
  };
  body.append(...[...body.rows].sort((a, b) => compare(key(a), key(b))));
}

for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => sortBy(heading));
}
drawCharts();
