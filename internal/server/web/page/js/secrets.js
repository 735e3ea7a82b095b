// Secrets in a descriptor's text. The page has no YAML parser, so it knows only the
// plain forms that it and the manual write, and takes any other to hold values.

import { quoted } from "./yaml.js";

// The block goes on until the descriptor's next field, which no name in capitals is.
const yamlBlock = /^secrets:[ \t]*$(?:\n(?![a-z]\w*:).*)*/m;
const withheldLine = /^( +(["']?)(\w+)\2:)(?:[ \t]+(?:null|~))?[ \t]*$/gm;

function parseJSON(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

/** Lists the secrets that a text names and gives no value. */
export function withheldIn(text) {
  const json = parseJSON(text);
  if (json) return Object.keys(json.secrets ?? {}).filter((name) => json.secrets[name] === null);
  return [...(text.match(yamlBlock)?.[0] ?? "").matchAll(withheldLine)].map((match) => match[3]);
}

/** Fills in those of the withheld secrets that `values`, a Map, has. YAML keeps its lines. */
export function withValues(text, values) {
  const given = withheldIn(text).filter((name) => values.get(name));
  if (given.length === 0) return text;
  const fill = (line, key, _, name) => (given.includes(name) ? `${key} ${quoted(values.get(name))}` : line);
  if (!parseJSON(text)) return text.replace(yamlBlock, (block) => block.replace(withheldLine, fill));
  // Parsing and writing it again would round a long mask of GPUs.
  return text.replace(/"secrets"\s*:\s*\{(?:"(?:[^"\\]|\\.)*"|[^"}])*\}/, (block) => block.replace(/(("?)(\w+)\2\s*:)\s*null/g, fill));
}

/** Reports whether a text may hold the value of a secret, also one that is half typed or misspelt. */
export function mayHoldSecret(text) {
  const namesOnly = (block) => block.replace("secrets:", "").replace(withheldLine, "").trim() === "";
  return /secret/i.test(text.replace(yamlBlock, (block) => (namesOnly(block) ? "" : block)));
}
