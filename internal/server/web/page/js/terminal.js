// Turns a log's text into lines as a terminal would show them: colours are kept,
// other escapes are dropped, and a progress bar redraws its own line.

import { h } from "./dom.js";

const maxLines = 5000;
const maxLineLength = 16_000;

const escapes = /\x1b\[([0-9;]*)m|\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b\([A-Z]|[\x00-\x08\x0b-\x1f\x7f]/g;

export class Terminal {
  /** Each is { text, view }. The views never change, so drawing them again costs little. */
  #lines = [];
  #unfinished = "";
  #written = 0;
  /** Whether earlier output is missing. */
  truncated = false;

  write(text) {
    const lines = (this.#unfinished + text).split("\n");
    this.#unfinished = lines.pop().replace(/^.*\r(?=[^\r])/s, "");
    if (this.#unfinished.length > maxLineLength) {
      lines.push(this.#unfinished);
      this.#unfinished = "";
    }
    this.truncated ||= this.#lines.length + lines.length > maxLines;
    this.#lines = [...this.#lines, ...lines.slice(-maxLines).map((line) => parseLine(line, this.#written++))].slice(-maxLines);
  }

  /** Adds a line in Heddle's own voice. */
  note(text) {
    if (this.#unfinished) this.write("\n");
    this.#lines.push({ text, view: h("div.note", { key: this.#written++ }, text) });
  }

  get lines() {
    return this.#unfinished ? [...this.#lines, parseLine(this.#unfinished, this.#written)] : this.#lines;
  }
}

function parseLine(raw, key) {
  const last = raw.split("\r").findLast(Boolean) ?? "";
  const line = last.length > maxLineLength ? `${last.slice(0, maxLineLength)} […]` : last;
  const parts = [];
  let [style, position] = [{}, 0];
  for (const escape of line.matchAll(escapes)) {
    parts.push({ ...style, text: line.slice(position, escape.index) });
    position = escape.index + escape[0].length;
    if (escape[1] !== undefined) style = applyCodes(style, escape[1].split(";").map(Number));
  }
  parts.push({ ...style, text: line.slice(position) });
  const draw = ({ text, colour, bold }) => (colour || bold ? h("span", { class: `${colour ?? ""} ${bold ? "bold" : ""}` }, text) : text);
  return { text: parts.map((part) => part.text).join(""), view: h("div.line", { key }, parts.filter((part) => part.text).map(draw)) };
}

const colours = ["grey", "red", "green", "yellow", "blue", "magenta", "cyan"];

function applyCodes({ colour, bold }, codes) {
  for (let i = 0; i < codes.length; i++) {
    const code = codes[i];
    if (code === 0) [colour, bold] = [];
    else if (code === 1 || code === 22) bold = code === 1;
    else if (code === 38 || code === 48) i += codes[i + 1] === 5 ? 2 : 4; // Exact colours may not show on our background.
    else if ((code >= 30 && code <= 39) || (code >= 90 && code <= 97)) colour = colours[code % 10];
  }
  return { colour, bold };
}
