// Writes a descriptor as YAML. Only the server ever reads YAML.

// A null means something under these keys: no count ends the application.
const keptNulls = ["minFailedTaskCount", "minSucceededTaskCount"];

export const descriptorText = (descriptor) => mapping(descriptor, "").join("\n");

function mapping(object, indent, keepsNulls = false) {
  return Object.entries(object).flatMap(([name, value]) => {
    const key = `${indent}${scalar(name)}:`;
    if (value === null && !keepsNulls && !keptNulls.includes(name)) return [];
    if (Array.isArray(value)) return value.length ? [key, ...value.map((item) => `${indent}  - ${scalar(item)}`)] : [`${key} []`];
    if (value?.constructor === Object) {
      // A secret's null stands for the value that the job has.
      const lines = mapping(value, `${indent}  `, indent === "" && name === "secrets");
      return lines.length ? [key, ...lines] : [`${key} {}`];
    }
    if (isScript(value)) return [`${key} |${value.endsWith("\n") ? "" : "-"}`, ...value.trimEnd().split("\n").map((line) => `${indent}  ${line}`)];
    return [`${key} ${scalar(value)}`];
  });
}

/** Reports whether a text has several lines, and reads back unchanged from a block. */
function isScript(value) {
  return typeof value === "string" && /^[!-~][ -~\n]*[!-~]\n?$/.test(value) && value.includes("\n");
}

// JSON allows these in a string, but YAML refuses them or takes them for line breaks.
const unprintable = /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g;

// JSON is YAML too, so it serves for whatever a bare word might be mistaken for.
function scalar(value) {
  const isPlain = typeof value === "string" && /^[A-Za-z_][\w./=, -]*$/.test(value) && !/ $|^(true|false|null|yes|no|on|off|y|n)$/i.test(value);
  return isPlain ? value : quoted(value);
}

/** Writes a value so that both JSON and YAML read it back. */
export function quoted(value) {
  return JSON.stringify(value).replace(unprintable, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
}
