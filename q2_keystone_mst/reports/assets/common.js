// Helpers for arrays, text and the DOM that all scripts use.
"use strict";

const getUnique = (values) => [...new Set(values)];
const getIndices = (values) => [...values.keys()];
const pluck = (rows, name) => rows.map((row) => row[name]);
const sum = (values) => values.reduce((total, value) => total + value, 0);

// A text column stores indices into its `levels`.
const getCell = ({ values, levels }, index) => (levels ? levels[values[index]] : values[index]);

function formatValue(value) {
  if (typeof value !== "number") return value ?? "";
  if (Number.isInteger(value)) return value.toLocaleString("en");
  return Math.abs(value) < 1e-3 ? value.toExponential(1) : String(Number(value.toPrecision(3)));
}

// Names contain underscores where users type spaces.
const normalizeText = (text) => text.normalize("NFKC").toLowerCase().replaceAll("_", " ");

// Return a predicate that tests whether a text contains every word of `query`, ignoring case.
function createMatcher(query) {
  const words = normalizeText(query).split(/\s+/).filter(Boolean);
  return (text) => words.every((word) => normalizeText(text).includes(word));
}

function createElement(tag, properties = {}, children = []) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}
