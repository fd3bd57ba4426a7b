// Amounts and shares as text. They must read as those of util/text.lua do, which the summary has.
"use strict";

/** @typedef {{before: number, after: number}} Sums */

/**
 * @param {number} value
 * @param {number} decimals
 */
const withCommas = (value, decimals) => value.toFixed(decimals).replace(/\B(?=(\d{3})+(\.|$))/g, ",");

/** @param {number} nanoseconds */
function duration(nanoseconds) {
  // What would round up to 1,000 belongs to the larger unit.
  const power = [3, 2, 1].find(candidate => Math.abs(nanoseconds) >= 1000 ** candidate * 0.9995) || 0;
  const scaled = nanoseconds / 1000 ** power, size = Math.abs(scaled);
  const decimals = size >= 100 || size === 0 ? 0 : size >= 10 ? 1 : 2;
  return `${withCommas(scaled, decimals)} ${["ns", "us", "ms", "s"][power]}`;
}

/** @param {number} share */
const percent = share => `${(share * 100 || 0).toFixed(1)}%`;

/**
 * @param {About} about
 * @param {number} value
 */
function amount(about, value) {
  if (about.unit === "nanoseconds") return duration(value) + about.suffix;
  const mark = about.isEstimate && value !== 0 ? "~" : "";
  return `${mark}${withCommas(value, value % 1 === 0 ? 0 : 2)} ${about.unit}${about.suffix}`;
}

/**
 * @param {About} about
 * @param {Sums} sums
 * @returns {string} the amount, or in a difference the change
 */
function briefFigure(about, {before, after}) {
  return about.isDiff ? (after > before ? "+" : "") + amount(about, after - before) : amount(about, after);
}

/**
 * @param {About} about
 * @param {Sums} sums
 * @param {Sums} whole
 */
function figures(about, {before, after}, whole) {
  if (!about.isDiff) return `${amount(about, after)}, ${percent(after / whole.after)}`;
  const change =
      before === 0 && after > 0 ? "new" : (after > before ? "+" : "") + percent((after - before) / before);
  return `${amount(about, before)} → ${amount(about, after)}, ${change}`;
}
