// Renders each panel of REPORT, and exports its image and data.
"use strict";

const NARROW_WIDTH = 520;
const DEFAULT_LAYOUT = {
  font: { family: "Helvetica, Arial, sans-serif", size: 12, color: TEXT_COLOR },
  margin: { t: 15, r: 15, b: 50, l: 60 },
  hovermode: "closest",
};

const slugify = (text) => text.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-").replace(/^-|-$/g, "").slice(0, 150);

// Rows are built on demand, because the filters may select a small part of a large panel.
function buildRows(columns, indices) {
  return indices.map((index) => {
    const row = {};
    for (const column of columns) row[column.name] = getCell(column, index);
    return row;
  });
}

function formatTsvCell(value) {
  if (typeof value !== "string") return value ?? "";
  const text = /^'*[=+\-@\t\r]/.test(value) ? `'${value}` : value; // stops spreadsheets from evaluating a formula
  return /["\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function downloadTsv(fileStem, names, rows) {
  const records = [names, ...rows.map((row) => names.map((name) => row[name]))];
  const lines = records.map((record) => record.map(formatTsvCell).join("\t") + "\n");
  const href = URL.createObjectURL(new Blob(lines, { type: "text/tab-separated-values;charset=utf-8" }));
  createElement("a", { href, download: `${fileStem}.tsv` }).click();
}

// Move the legend below the chart and truncate the row labels, which would otherwise fill a narrow window.
function getNarrowLayout({ traces, layout }) {
  const narrowLayout = { ...layout };
  const rowNames = layout.yaxis?.names;
  const legendCount = traces.filter((trace) => trace.showlegend ?? layout.showlegend).length;
  if (legendCount) {
    const axisHeight = 110;
    const legendHeight = 30 + 20 * legendCount;
    // Without row labels, any greater height was for the legend at the side.
    const chartHeight = rowNames ? layout.height : Math.min(layout.height, 440);
    const y = -axisHeight / (chartHeight - axisHeight - 15);
    narrowLayout.legend = { ...layout.legend, orientation: "v", x: 0, y, yanchor: "top" };
    narrowLayout.height = chartHeight + legendHeight;
    narrowLayout.margin = { t: 15, r: 10, b: axisHeight + legendHeight, l: 40 };
  }
  if (rowNames) {
    narrowLayout.yaxis = { ...layout.yaxis, title: {}, ticktext: rowNames.map((name) => formatLabel(name, 20)) };
  }
  return narrowLayout;
}

// Return the chart's `render` function and its download functions by format.
function createChart(figure, panel) {
  const view = figure.querySelector(".view");
  const plot = createElement("div");
  const textContent = panel.empty_text ?? "There is nothing to draw.";
  const placeholder = createElement("p", { className: "empty", textContent });
  view.append(plot, placeholder);
  let downloadRows = [];
  let renderedKey = null;
  let filename = null;

  async function render({ rowIndices, selections, menuValues }) {
    const isNarrow = view.clientWidth < NARROW_WIDTH;
    // A computed chart depends on "Group by" even if it has no such menu.
    const key = JSON.stringify([...menuValues, panel.columns ? null : selections.get("Group by"), isNarrow]);
    if (key === renderedKey) return;
    renderedKey = key;
    filename = slugify([panel.title, ...[...menuValues].flat()].join(" "));
    const rows = buildRows(panel.columns ?? [], rowIndices);
    const isEmpty = Boolean(panel.columns) && rows.length === 0;
    plot.hidden = isEmpty;
    placeholder.hidden = !isEmpty;
    figure.querySelector(".exports").hidden = isEmpty;
    if (isEmpty) return;
    const chart = CHART_BUILDERS[panel.chart_type](panel, rows, selections);
    downloadRows = chart.downloadRows ?? rows;
    const layout = { ...structuredClone(DEFAULT_LAYOUT), ...(isNarrow ? getNarrowLayout(chart) : chart.layout) };
    plot.style.height = `${layout.height}px`;
    await Plotly.newPlot(plot, chart.traces, layout, { displayModeBar: false, responsive: true });
    const menuName = chart.selects ?? panel.selects;
    if (menuName) plot.on("plotly_click", ({ points }) => setSelection(menuName, points[0].customdata));
  }

  function downloadImage(format, scale) {
    Plotly.downloadImage(plot, { format, filename, scale, width: plot.clientWidth, height: plot.clientHeight });
  }

  const getColumnNames = () => (panel.columns ? pluck(panel.columns, "name") : Object.keys(downloadRows[0]));
  const downloads = {
    SVG: () => downloadImage("svg", 1),
    PNG: () => downloadImage("png", 4),
    TSV: () => downloadTsv(filename, getColumnNames(), downloadRows),
  };
  return { render, downloads };
}

function mountPanel(figure, panel) {
  const updateMenus = createMenus(figure.querySelector(".menus"), panel);
  const { render, downloads } = (panel.chart_type === "table" ? createTable : createChart)(figure, panel);
  if (panel.download) {
    downloads.TSV = () => createElement("a", { href: panel.download, download: panel.download }).click();
  }
  for (const [textContent, onclick] of Object.entries(downloads)) {
    figure.querySelector(".exports").append(createElement("button", { textContent, onclick }));
  }
  const update = () => render(updateMenus());
  panelUpdaters.push(update);
  return update();
}

// Yield to the event loop after each panel, so that the page responds while the others are rendered.
async function mountPanels() {
  for (const [index, figure] of document.querySelectorAll("figure").entries()) {
    await mountPanel(figure, REPORT.panels[index]);
    await new Promise((resolve) => setTimeout(resolve));
  }
  document.body.dataset.ready = "true";
}

addEventListener("resize", updatePanels);
mountPanels();
