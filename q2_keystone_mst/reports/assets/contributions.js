// Charts computed from the matrix of samples by biomes, which has too many views to precompute.
"use strict";

if (REPORT.shared_data.proportions) {
  const data = REPORT.shared_data;
  const MAX_BARS = 250;
  const MAX_BAR_SEGMENTS = 3000;
  const MAX_INTERVAL_SOURCES = 14;
  const SORT_BY_LARGEST = "(largest source)";
  const UNKNOWN_COLOR = REPORT.colors.unknown;
  const OTHER_COLOR = REPORT.colors.other;
  const UNSIGNED_ARRAY_TYPES = { 1: Uint8Array, 2: Uint16Array, 4: Uint32Array };

  function decodeBase64(text, itemSize) {
    const binary = atob(text);
    const bytes = new Uint8Array(binary.length);
    for (let index = 0; index < binary.length; index++) bytes[index] = binary.charCodeAt(index);
    return new UNSIGNED_ARRAY_TYPES[itemSize](bytes.buffer);
  }

  // Samples and nodes are indices into `data.samples` and `data.paths`.
  const nodeCount = data.paths.length;
  const allSamples = getIndices(data.samples);
  const proportions = decodeBase64(data.proportions, 4); // (samples, nodes), in units of 1e-6
  const bounds = data.bounds.map((text) => decodeBase64(text, 2)); // each (samples, nodes + 1), in units of 1e-4
  const getProportion = (sample, node) => proportions[sample * nodeCount + node] / 1e6;
  const computeRemainder = (values) => Math.max(0, Number((1 - sum(values)).toFixed(12)));
  const formatSample = (sample) => `Sample ${data.samples[sample]}`;

  function computeMean(samples, node) {
    return samples.reduce((total, sample) => total + getProportion(sample, node), 0) / samples.length;
  }

  const overallMeans = data.paths.map((_, node) => computeMean(allSamples, node));
  const sortByMean = (nodes) => nodes.toSorted((first, second) => overallMeans[second] - overallMeans[first]);

  function getMetadataColumn(name) {
    const column = data.metadata.find((candidate) => candidate.name === name);
    return column && { ...column, codes: decodeBase64(column.codes, column.item_size) };
  }

  function splitSamples(grouping) {
    return grouping.levels.map((_, code) => allSamples.filter((sample) => grouping.codes[sample] === code));
  }

  // Return the samples of each option of the "Show" menu: all samples, each group and each sample.
  const singleSamples = allSamples.map((sample) => [formatSample(sample), [sample]]);
  function getSampleSets(selections) {
    const grouping = getMetadataColumn(selections.get("Group by"));
    const groups = grouping ? splitSamples(grouping) : [];
    const namedGroups = groups.map((samples, code) => [`Mean of ${grouping.levels[code]}`, samples]);
    return new Map([["Mean of all samples", allSamples], ...namedGroups, ...singleSamples]);
  }

  // Return the name, color and values of each source. Each of `bars` is a list of samples to average.
  function computeSeries(layer, bars, maxSeries) {
    const otherNodes = sortByMean(layer).slice(maxSeries);
    const computeValues = (nodes) => bars.map((samples) => sum(nodes.map((node) => computeMean(samples, node))));
    const series = layer
      .filter((node) => !otherNodes.includes(node))
      .map((node) => ({ name: data.labels[node], color: data.colors[node], values: computeValues([node]) }));
    if (otherNodes.length) series.push({ name: "Other", color: OTHER_COLOR, values: computeValues(otherNodes) });
    const unknown = computeValues(layer).map((known) => computeRemainder([known]));
    return [...series, { name: "Unknown", color: UNKNOWN_COLOR, values: unknown }];
  }

  // Return a sort key for each sample. SORT_BY_LARGEST orders by the largest source, then by its proportion.
  function getSortKeys(layer, sortBy) {
    const column = getMetadataColumn(sortBy);
    if (column) return column.codes;
    if (sortBy !== SORT_BY_LARGEST) return allSamples;
    const nodes = sortByMean(layer);
    return allSamples.map((sample) => {
      const largest = nodes.reduce((best, node) => (
        getProportion(sample, node) > getProportion(sample, best) ? node : best
      ));
      return nodes.indexOf(largest) - getProportion(sample, largest) / 2;
    });
  }

  // Return each bar's samples. Above MAX_BARS samples, a bar has several adjacent samples of one group.
  function binSamples(layer, grouping, sortKeys) {
    const getGroup = (sample) => grouping?.codes[sample] ?? 0;
    const sorted = allSamples.toSorted((first, second) => (
      getGroup(first) - getGroup(second) || sortKeys[first] - sortKeys[second]
    ));
    const maxBars = Math.min(MAX_BARS, MAX_BAR_SEGMENTS / Math.min(layer.length, data.max_series));
    const binSize = sorted.length <= MAX_BARS ? 1 : Math.ceil(sorted.length / maxBars);
    const splitIntoBins = (samples) => [...Map.groupBy(samples, (_, index) => Math.floor(index / binSize)).values()];
    return [...Map.groupBy(sorted, getGroup).values()].flatMap(splitIntoBins);
  }

  function buildSampleBars(panel, _, selections) {
    const layer = data.layers[selections.get("Layer")];
    const grouping = getMetadataColumn(selections.get("Group by"));
    const bars = binSamples(layer, grouping, getSortKeys(layer, selections.get("Sort by")));
    const formatBar = ([sample, ...rest]) => data.samples[sample] + (rest.length ? ` and ${rest.length} more` : "");
    const names = bars.map(formatBar);
    const groups = bars.map(([sample]) => grouping?.levels[grouping.codes[sample]] ?? "");
    const traces = computeSeries(layer, bars, data.max_series).map(({ name, color, values }) => {
      const rows = values.map((value, index) => ({ Sample: names[index], Source: name, [data.unit]: value }));
      return {
        type: "bar", name: formatLabel(name), y: values, marker: { color, line: { width: 0 } },
        customdata: bars.map(([sample]) => formatSample(sample)), ...buildHover(rows, ["Sample", "Source", data.unit]),
      };
    });
    const layout = {
      height: Math.max(440, 130 + 20 * traces.length), barmode: "stack", bargap: bars.length > 60 ? 0 : 0.12,
      showlegend: true, yaxis: buildAxis(data.unit, { range: [0, 1] }),
      ...buildColumnLayout(grouping ? `Samples, by ${grouping.name}` : "Samples", names, groups),
    };
    return { traces, layout, selects: "Show" };
  }

  function buildGroupBars(panel, _, selections) {
    const layer = data.layers[selections.get("Layer")];
    const grouping = getMetadataColumn(selections.get("Group by"));
    const groups = splitSamples(grouping);
    const getRows = ({ name, values }) => values.map((value, code) => ({
      Group: grouping.levels[code], Samples: groups[code].length, Source: name, [data.unit]: value,
    }));
    const traces = computeSeries(layer, groups, data.max_series).map((series) => ({
      type: "bar", orientation: "h", name: formatLabel(series.name), x: series.values, marker: { color: series.color },
      text: series.values.map((value) => (value < 0.05 ? "" : value.toFixed(2))), textposition: "inside", textangle: 0,
      ...buildHover(getRows(series), ["Group", "Source", data.unit]),
    }));
    const labels = grouping.levels.map((level, code) => `${level} (${formatValue(groups[code].length)})`);
    const layout = {
      height: Math.max(110 + 30 * groups.length, 90 + 20 * traces.length), barmode: "stack", showlegend: true,
      legend: { traceorder: "normal" }, xaxis: buildAxis(data.unit, { range: [0, 1] }),
      yaxis: buildCategoryAxis(grouping.name, labels, 70),
    };
    return { traces, layout, downloadRows: computeSeries(layer, groups, layer.length).flatMap(getRows) };
  }

  function buildSunburst(panel, _, selections) {
    const samples = getSampleSets(selections).get(selections.get("Show"));
    const means = data.paths.map((_, node) => computeMean(samples, node));
    // `remainder` is the part of a sector's value that its child sectors don't cover.
    const sectors = data.paths.map((path, node) => ({
      id: `n${node}`, parent: node ? `n${data.parents[node]}` : "", label: node ? path.split(":").pop() : "All",
      color: data.colors[node], name: path, value: means[node], remainder: means[node],
    }));
    for (const [parent, children] of Map.groupBy(getIndices(means).slice(1), (node) => data.parents[node])) {
      sectors[parent].remainder = 0;
      const unknown = means[parent] - sum(children.map((node) => means[node]));
      if (unknown <= 1e-6) continue;
      sectors.push({
        id: `u${parent}`, parent: `n${parent}`, label: "Unknown", color: UNKNOWN_COLOR,
        name: `Unknown under ${data.paths[parent]}`, value: unknown, remainder: unknown,
      });
    }
    const rows = sectors.map((sector) => ({ Biome: sector.name, [data.unit]: sector.value }));
    const trace = {
      type: "sunburst", ids: pluck(sectors, "id"), parents: pluck(sectors, "parent"),
      labels: sectors.map((sector) => formatLabel(sector.label, 24)), values: pluck(sectors, "remainder"),
      branchvalues: "remainder", sort: false, leaf: { opacity: 1 }, marker: { colors: pluck(sectors, "color") },
      ...buildHover(rows, ["Biome", data.unit]),
    };
    const layout = { height: 440, margin: { t: 5, l: 5, r: 5, b: 5 }, uniformtext: { minsize: 9, mode: "hide" } };
    return { traces: [trace], layout, downloadRows: rows };
  }

  function buildIntervalBars(panel, _, selections) {
    const samples = getSampleSets(selections).get(selections.get("Show"));
    const hasIntervals = samples.length === 1 && bounds.length > 0;

    // Unknown is the node `nodeCount`. The artifact has its interval only at the deepest layer.
    function buildRow({ node, mean }) {
      const row = { Shown: selections.get("Show"), Source: data.labels[node] ?? "Unknown", [data.unit]: mean };
      if (!hasIntervals) return row;
      const isStored = node < nodeCount || Number(selections.get("Layer")) === data.full_depth;
      const index = samples[0] * (nodeCount + 1) + node;
      const [lower, upper] = bounds.map((bound) => (isStored ? bound[index] / 1e4 : null));
      return { ...row, "90% lower": lower, "90% upper": upper };
    }

    const sources = data.layers[selections.get("Layer")].map((node) => ({ node, mean: computeMean(samples, node) }));
    sources.sort((first, second) => second.mean - first.mean);
    const unknown = { node: nodeCount, mean: computeRemainder(pluck(sources, "mean")) };
    const drawn = [...sources.slice(0, MAX_INTERVAL_SOURCES), unknown];
    const rows = drawn.map(buildRow);
    const { traces, layout } = buildBarChart({ ...panel, x: data.unit, y: "Source" }, rows);
    traces[0].marker.color = drawn.map(({ node }) => data.colors[node] ?? UNKNOWN_COLOR);
    if (hasIntervals) {
      const getErrors = (name) => rows.map((row) => (row[name] === null ? null : Math.abs(row[name] - row[data.unit])));
      traces[0].error_x = {
        array: getErrors("90% upper"), arrayminus: getErrors("90% lower"), color: TEXT_COLOR, thickness: 1.2,
      };
    }
    const labelPositions = rows.map((row) => row["90% upper"] ?? row[data.unit]);
    traces.push({
      type: "scatter", mode: "text", x: labelPositions, y: getIndices(rows), textposition: "middle right",
      text: rows.map((row) => ` ${row[data.unit].toFixed(3)}`), hoverinfo: "skip", cliponaxis: false,
    });
    layout.showlegend = false;
    layout.margin = { t: 15, r: 50, b: 50, l: 60 };
    layout.xaxis.range = [0, Math.max(...labelPositions)];
    return { traces, layout, downloadRows: [...sources, unknown].map(buildRow) };
  }

  const layerMenu = ["Layer", Object.keys(data.layers).reverse()];
  const sortMenu = ["Sort by", [SORT_BY_LARGEST, "(sample ID)", ...pluck(data.metadata, "name")]];
  const groupNames = pluck(data.metadata.filter((column) => column.levels), "name");
  const buildShowMenu = (selections) => ["Show", [...getSampleSets(selections).keys()]];
  Object.assign(CHART_BUILDERS, {
    sourceBars: buildSampleBars,
    sourceGroups: buildGroupBars,
    sourceTree: buildSunburst,
    sourceIntervals: buildIntervalBars,
  });
  Object.assign(MENU_BUILDERS, {
    sourceBars: () => [layerMenu, ["Group by", ["(nothing)", ...groupNames]], sortMenu],
    sourceGroups: () => [layerMenu, ["Group by", groupNames]],
    sourceTree: (selections) => [buildShowMenu(selections)],
    sourceIntervals: (selections) => [layerMenu, buildShowMenu(selections)],
  });
}
