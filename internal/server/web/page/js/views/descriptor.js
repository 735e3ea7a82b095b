import { h } from "../dom.js";
import { descriptorText } from "../yaml.js";

export function descriptorTab({ descriptor }) {
  if (!descriptor) return h("div.loading", "Loading…");
  const line = (text) => {
    const [, indent, key, rest] = text.match(/^( *)([^\s"-][^\s:]*:(?= |$))?(.*)$/s);
    return h("div", indent, key && h("span.key", key), rest);
  };
  return h("pre.card.document", { tabindex: 0 }, descriptorText(descriptor).split("\n").map(line));
}
