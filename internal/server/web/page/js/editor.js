// A text field with line numbers, and marks on the lines that have problems.
//
// It is a plain textarea, so that undo, search and screen readers work as everywhere.
// Its lines do not wrap and have one height, so a line's number gives its position.
// The numbers and marks lie behind it, and follow its scrolling.

import { h } from "./dom.js";

let numbering = { lines: 0, text: "" };

/** All the numbers are one text node, which stays cheap for the longest descriptor. */
function numbersUpTo(lines) {
  if (numbering.lines !== lines) numbering = { lines, text: Array.from({ length: lines }, (_, i) => i + 1).join("\n") };
  return numbering.text;
}

function followScroll(textarea) {
  textarea.previousSibling.firstChild.style.translate = `0 ${-textarea.scrollTop}px`;
}

/** `props` are the textarea's, and `marked` are numbers of lines, from 1. */
export function editor(props, marked) {
  const lines = props.value.split("\n").length;
  const mark = (line) => h("div.mark", { key: line, style: { "--number": line } }, h("span", line));
  return h("div.editor", { style: { "--digits": Math.max(2, String(lines).length) } },
    h("div.behind", { "aria-hidden": true }, h("div", h("div.numbers", numbersUpTo(lines)), [...new Set(marked.map((line) => Math.min(line, lines)))].map(mark))),
    h("textarea", {
      ...props, wrap: "off", spellcheck: "false", autocapitalize: "off", autocomplete: "off", "aria-invalid": marked.length > 0,
      onscroll: (event) => followScroll(event.target), drawn: followScroll,
    }));
}

const findEditor = () => document.querySelector(".editor textarea");

export const focusEditor = () => findEditor().focus();

/** Puts the cursor before a line's first word, and that line in the middle of the editor. */
export function goToLine(line) {
  const textarea = findEditor();
  const lines = textarea.value.split("\n");
  const index = Math.min(line, lines.length) - 1;
  const position = lines.slice(0, index).reduce((total, text) => total + text.length + 1, 0) + lines[index].search(/\S|$/);
  textarea.setSelectionRange(position, position);
  textarea.focus({ preventScroll: true });
  const lineHeight = parseFloat(getComputedStyle(textarea).lineHeight);
  textarea.scrollTo(0, (index + 1) * lineHeight - textarea.clientHeight / 2);
  textarea.scrollIntoView({ block: "nearest" });
}
