// Chart builders. Each converts a panel and its filtered rows to plotly traces and a layout.
"use strict";

const PALETTE = REPORT.colors.palette;
const STATUS_COLORS = new Map(Object.entries(REPORT.colors.status));
const TEXT_COLOR = "#1c2430";
const AXIS_COLOR = "#5b6675";
const GRID_COLOR = "#e8ebef";

// plotly interprets some HTML in labels and hover text, so all of users' text must be escaped.
const escapeHtml = (text) => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function formatLabel(text, maxLength = 38) {
  return escapeHtml(text.length > maxLength ? `${text.slice(0, maxLength - 13)}…${text.slice(-12)}` : text);
}

const getSignColor = (value) => PALETTE[value < 0 ? 1 : 0];

function buildHover(rows, names) {
  const formatLine = (row, name) => `${escapeHtml(name)}: ${escapeHtml(formatValue(row[name]))}`;
  const hovertext = rows.map((row) => names.filter(Boolean).map((name) => formatLine(row, name)).join("<br>"));
  return { hovertext, hoverinfo: "text" };
}

const buildLegend = (panel) => ({ title: { text: escapeHtml(panel.color ?? "") } });

const buildAxis = (title, options = {}) => ({
  title: { text: escapeHtml(title), standoff: 10 }, automargin: true, gridcolor: GRID_COLOR, zerolinecolor: "#c4cad3",
  linecolor: AXIS_COLOR, showline: true, ticks: "outside", exponentformat: "power", ...options,
});

// Ticks are placed by index, so that plotly neither merges "001" with "1" nor parses a name as a date.
const buildCategoryAxis = (title, names, maxLabelLength, options = {}) => buildAxis(title, {
  names, tickvals: getIndices(names), ticktext: names.map((name) => formatLabel(name, maxLabelLength)),
  showgrid: false, zeroline: false, range: [names.length - 0.5, -0.5], ...options,
});

// Return `xaxis` and `shapes`. With `groups`, each run of equal groups gets one tick, and lines separate the runs.
function buildColumnLayout(title, names, groups) {
  const options = { range: [-0.5, names.length - 0.5] };
  let starts = [];
  if (groups.some(Boolean)) {
    starts = getIndices(groups).filter((index) => groups[index] !== groups[index - 1]);
    options.tickvals = starts.map((start, index) => (start + (starts[index + 1] ?? groups.length) - 1) / 2);
    options.ticktext = starts.map((start) => formatLabel(groups[start], 26));
  } else if (names.length > 60) {
    options.showticklabels = false;
    options.ticks = "";
  }
  const shapes = starts.slice(1).map((start) => ({
    type: "line", x0: start - 0.5, x1: start - 0.5, yref: "paper", y0: 0, y1: 1,
    line: { color: TEXT_COLOR, width: 1.5 },
  }));
  return { xaxis: buildCategoryAxis(title, names, 26, options), shapes };
}

// Return the layout of a chart with one horizontal bar or box for each row.
const buildRowLayout = (panel, rows) => ({
  height: 110 + Math.max(rows.length, 5) * 22,
  legend: buildLegend(panel),
  xaxis: buildAxis(panel.x, { rangemode: "tozero" }),
  yaxis: buildCategoryAxis(panel.y, pluck(rows, panel.y), panel.half_width ? 34 : 80),
});

// Return a trace for each level of `panel.color`, completed by `buildTrace(rows, color)`.
function buildSeries(panel, rows, buildTrace) {
  const series = Map.groupBy(rows, (row) => (panel.color ? row[panel.color] : ""));
  return [...series].map(([name, seriesRows], index) => ({
    name: escapeHtml(name), showlegend: Boolean(panel.color), customdata: pluck(seriesRows, panel.selects),
    ...buildTrace(seriesRows, STATUS_COLORS.get(name) ?? PALETTE[index % PALETTE.length]),
  }));
}

function buildBarChart(panel, rows) {
  const x = pluck(rows, panel.x);
  const marker = { color: panel.signed ? x.map(getSignColor) : PALETTE[0] };
  const hover = buildHover(rows, [panel.y, panel.x]);
  const trace = { type: "bar", orientation: "h", x, y: getIndices(rows), marker, ...hover };
  return { traces: [trace], layout: buildRowLayout(panel, rows) };
}

function buildBoxChart(panel, rows) {
  const traces = buildSeries(panel, rows, (boxes, color) => ({
    type: "box", orientation: "h", y: boxes.map((row) => rows.indexOf(row)), width: 0.65, marker: { color },
    line: { width: 1.3 }, lowerfence: pluck(boxes, "5%"), q1: pluck(boxes, "25%"), median: pluck(boxes, panel.x),
    q3: pluck(boxes, "75%"), upperfence: pluck(boxes, "95%"), hoverinfo: "skip",
  }));
  // plotly's hover would label the whiskers as minimum and maximum, so transparent bars provide the hover text.
  traces.push({
    type: "bar", orientation: "h", x: pluck(rows, "95%"), y: getIndices(rows), marker: { color: "rgba(0,0,0,0)" },
    showlegend: false, customdata: pluck(rows, panel.selects),
    ...buildHover(rows, [panel.y, "5%", "25%", panel.x, "75%", "95%"]),
  });
  const legend = { ...buildLegend(panel), orientation: "h", y: 1, yanchor: "bottom" };
  return { traces, layout: { ...buildRowLayout(panel, rows), legend } };
}

// Build a scatter or line chart.
function buildPointChart(panel, rows) {
  const isLine = panel.chart_type === "line";

  function getStyle(color) {
    if (isLine) return { mode: "lines", line: { color, width: 2 } };
    const isFaint = rows.length > 500 && color !== STATUS_COLORS.get("yes");
    return { mode: "markers", marker: { color, size: isFaint ? 4 : 7, opacity: isFaint ? 0.45 : 0.8 } };
  }

  function getScale(isLog) {
    if (isLog) return { type: "log", dtick: 1 };
    return isLine ? {} : { rangemode: "tozero" };
  }

  const traces = buildSeries(panel, rows, (points, color) => ({
    type: "scatter", x: pluck(points, panel.x), y: pluck(points, panel.y), ...getStyle(color),
    ...buildHover(points, [panel.label, panel.color, panel.x, panel.y]),
  }));
  if (panel.diagonal) {
    const values = pluck(rows, panel.x).filter((value) => value > 0);
    const limits = [panel.log_xy ? Math.min(...values) : 0, Math.max(0, ...values)];
    const line = { color: AXIS_COLOR, dash: "dot", width: 1 };
    traces.push({ type: "scatter", mode: "lines", x: limits, y: limits, line, hoverinfo: "skip", showlegend: false });
  }
  const xaxis = buildAxis(panel.x, getScale(panel.log_xy || panel.log_x));
  const yaxis = buildAxis(panel.y, getScale(panel.log_xy));
  return { traces, layout: { height: 400, legend: buildLegend(panel), xaxis, yaxis } };
}

function buildHeatmap(panel, rows) {
  const yNames = getUnique(pluck(rows, panel.y));
  const xNames = getUnique([...(panel.square ? yNames : []), ...pluck(rows, panel.x)]);
  const [xIndices, yIndices] = [xNames, yNames].map((names) => new Map(names.map((name, index) => [name, index])));

  function buildMatrix(values, fillValue = null) {
    const matrix = yNames.map(() => xNames.map(() => fillValue));
    for (const [index, row] of rows.entries()) {
      matrix[yIndices.get(row[panel.y])][xIndices.get(row[panel.x])] = values[index] ?? fillValue;
    }
    return matrix;
  }

  const maxValue = rows.reduce((maximum, row) => Math.max(maximum, row[panel.z] ?? 0), 0);
  const trace = {
    type: "heatmap", z: buildMatrix(pluck(rows, panel.z)), zmin: 0, zmax: maxValue || 1,
    hovertext: buildMatrix(buildHover(rows, [panel.y, panel.x, panel.z]).hovertext), hoverinfo: "text",
    hoverongaps: false, colorscale: REPORT.colors.heatmap_scale,
    colorbar: { title: { text: escapeHtml(panel.z), side: "right" }, thickness: 12, outlinewidth: 0 },
  };
  if (panel.label && yNames.length <= 40) {
    trace.text = buildMatrix(pluck(rows, panel.label), "");
    trace.texttemplate = "%{text}";
  }
  const groups = panel.x_group ? pluck(rows.slice(0, xNames.length), panel.x_group) : [];
  const height = panel.square ? 230 + 24 * yNames.length : 170 + 17 * yNames.length;
  const layout = { height, yaxis: buildCategoryAxis(panel.y, yNames), ...buildColumnLayout(panel.x, xNames, groups) };
  return { traces: [trace], layout };
}

// Draw the selected taxon in the center, with its sources on the left and its targets on the right.
function buildNetwork(panel, rows) {
  const taxon = rows[0].Taxon;
  const maxEffect = Math.max(...rows.map((row) => Math.abs(row.Effect)));

  function buildSide(x, taxonColumn, neighborColumn, heading) {
    const edges = rows.filter((row) => row[taxonColumn] === taxon);
    const bySize = edges.toSorted((first, second) => Math.abs(second.Effect) - Math.abs(first.Effect));
    const largest = new Set(bySize.slice(0, panel.max_edges));
    const drawn = edges.filter((row) => largest.has(row));
    const edgeCount = drawn.length < edges.length ? `${drawn.length} of ${edges.length}` : edges.length;
    const topY = (drawn.length - 1) / 2;
    const nodes = drawn.map((row, index) => ({ ...row, name: row[neighborColumn], x, y: topY - index }));
    return { title: `${heading} ${edgeCount}`, x, nodes };
  }

  const sides = [buildSide(-1, "Target", "Source", "Affected by"), buildSide(1, "Source", "Target", "Affects")];
  const nodes = sides.flatMap((side) => side.nodes);
  const titleY = Math.max(1.5, ...pluck(nodes, "y")) + 1.3;
  const traces = [["Raises", 1, "+"], ["Lowers", -1, "−"]].map(([name, sign, symbol]) => {
    const points = nodes.filter((node) => Math.sign(node.Effect) === sign);
    return {
      type: "scatter", mode: "markers+text", name, x: pluck(points, "x"), y: pluck(points, "y"),
      customdata: pluck(points, "name"), cliponaxis: false, marker: { color: getSignColor(sign), size: 9 },
      text: points.map((node) => `${formatLabel(node.name)} (${symbol}${formatValue(Math.abs(node.Effect))})`),
      textposition: points.map((node) => (node.x < 0 ? "middle left" : "middle right")),
      ...buildHover(points, ["Source", "Target", "Effect", "90% lower", "90% upper", "q-value"]),
    };
  });
  const arrows = nodes.map(({ x, y, Effect: effect }) => ({
    ...(x < 0 ? { ax: x, ay: y, x: 0, y: 0, standoff: 30 } : { ax: 0, ay: 0, x, y, standoff: 7 }),
    axref: "x", ayref: "y", text: "", arrowhead: 2, arrowcolor: getSignColor(effect),
    arrowwidth: 0.8 + 1.7 * Math.abs(effect) / maxEffect, opacity: 0.75,
  }));
  const titles = sides.map(({ title, x }) => ({ x, y: titleY, text: `<b>${title}</b>`, showarrow: false }));
  const center = {
    x: 0, y: 0, text: formatLabel(taxon, 26), showarrow: false, bgcolor: "#fff", bordercolor: TEXT_COLOR, borderpad: 3,
  };
  const layout = {
    height: 90 + 44 * titleY, annotations: [...arrows, ...titles, center], margin: { t: 15, r: 10, b: 15, l: 10 },
    showlegend: true, legend: { orientation: "h" }, xaxis: { visible: false, range: [-2.5, 2.5] },
    yaxis: { visible: false, range: [-titleY + 0.5, titleY + 0.5] },
  };
  return { traces, layout, selects: "Taxon" };
}

function buildIcicle(panel, rows) {
  const ids = new Map(rows.map((row, index) => [row.Path, `n${index}`]));
  const hasSamples = "Samples" in rows[0];
  const trace = {
    type: "icicle", ids: [...ids.values()], parents: rows.map((row) => ids.get(row.Parent) ?? ""),
    labels: rows.map((row) => escapeHtml(row.Biome) + (hasSamples ? ` (${formatValue(row.Samples)})` : "")),
    values: pluck(rows, "Leaves"), branchvalues: "total", sort: false, leaf: { opacity: 1 },
    marker: { colors: [GRID_COLOR, ...pluck(rows.slice(1), "Colour")] },
    ...buildHover(rows, ["Path", hasSamples && "Samples"]),
  };
  const layout = { height: Math.min(1600, 120 + 26 * rows[0].Leaves), margin: { t: 30, l: 0, r: 0, b: 0 } };
  return { traces: [trace], layout };
}

// By chart type: (panel, rows, selections) => { traces, layout, selects?, downloadRows? }
const CHART_BUILDERS = {
  bar: buildBarChart,
  box: buildBoxChart,
  scatter: buildPointChart,
  line: buildPointChart,
  heatmap: buildHeatmap,
  network: buildNetwork,
  icicle: buildIcicle,
};

// By chart type, for menus that are not column filters: (selections) => [[name, options], ...]
const MENU_BUILDERS = {};
