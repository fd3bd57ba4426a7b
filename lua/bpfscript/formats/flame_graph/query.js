// What the text of a search means, and whether it is safe to run unasked.
"use strict";

const LONGEST_QUICK_EXPRESSION = 200;

/**
 * @param {string} query
 * @returns {{source: string, flags: string}} both empty unless it is a regular expression
 */
function expressionIn(query) {
  // Anything else after the last slash makes it a path.
  const [, source = "", flags = ""] = query.match(/^\/(.+)\/(g?[imsu]{0,3}g?)$/) || [];
  return {source, flags};
}

/**
 * @param {string} query  text in any case, "a whole name", or a /regular expression/ with flags
 * @returns {(name: string) => boolean}
 * @throws {SyntaxError}
 */
function matcher(query) {
  if (/^".+"$/.test(query)) return name => name === query.slice(1, -1);
  const {source, flags} = expressionIn(query);
  if (source) {
    const pattern = new RegExp(source, flags.replaceAll("g", ""));
    return name => pattern.test(name);
  }
  const lower = query.toLowerCase();
  return name => name.toLowerCase().includes(lower);
}

/**
 * Each repetition and each group multiplies the ways in which a name is tried, and a repeated group can make
 * them endless.
 * @param {string} query
 */
function mayBeSlow(query) {
  const {source} = expressionIn(query.trim());
  const count = (/** @type {RegExp} */ signs) => source.match(signs)?.length || 0;
  return source.length > LONGEST_QUICK_EXPRESSION || count(/[*+?{]/g) > 1 || count(/\(/g) > 1 ||
      /\)[*+{]/.test(source);
}
