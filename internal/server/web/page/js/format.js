// Numbers, sizes and times as people read them.

const numbers = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

export const number = (value) => numbers.format(value);
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const capitalize = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const percent = (part, whole) => `${whole > 0 ? Math.min(100, Math.max(0, (100 * part) / whole)) : 0}%`;
export const sum = (items, valueOf) => items.reduce((total, item) => total + valueOf(item), 0);

/** Orders names so that node-2 comes before node-10. */
export const compareText = new Intl.Collator("en", { numeric: true }).compare;

/** A number of tasks: "3 of 2 to 4" if it is elastic, and "2 to 4" until there are any. */
export function size(present, least, most) {
  if (!least || (least === most && (present ?? most) === most)) return number(most);
  return `${present ? `${number(present)} of ` : ""}${number(least)} to ${number(most)}`;
}

export function memory(megabytes) {
  if (megabytes >= 1 << 20) return `${number(megabytes / (1 << 20))} TiB`;
  return megabytes >= 1024 || megabytes === 0 ? `${number(megabytes / 1024)} GiB` : `${megabytes} MiB`;
}

export function bytes(total) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(total || 1) / 10));
  return `${number(total / 1024 ** power)} ${units[power]}`;
}

export function duration(milliseconds) {
  const seconds = Math.floor(Math.max(0, milliseconds) / 1000);
  const [minutes, hours, days] = [60, 3600, 86400].map((unit) => Math.floor(seconds / unit));
  if (days) return `${days}d ${hours % 24}h`;
  if (hours) return `${hours}h ${minutes % 60}m`;
  if (minutes) return `${minutes}m ${seconds % 60}s`;
  return seconds || milliseconds <= 0 ? `${seconds}s` : "<1s";
}

/** The time from a start to an end, or to now. */
export const elapsed = (start, end) => (start ? duration((end ?? Date.now()) - start) : "");

export function ago(timestamp) {
  const milliseconds = Date.now() - timestamp;
  return milliseconds < 5000 ? "just now" : `${duration(milliseconds).split(" ")[0]} ago`;
}

const dates = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const date = (timestamp) => dates.format(timestamp);

/** Shortens ascending indexes: "0–3, 6". */
export function ranges(indexes) {
  const runs = [];
  for (const index of indexes) {
    if (runs.at(-1)?.last === index - 1) runs.at(-1).last = index;
    else runs.push({ first: index, last: index });
  }
  return runs.map(({ first, last }) => (first === last ? first : `${first}–${last}`)).join(", ");
}

export function gpuMask(mask) {
  const bits = [...BigInt.asUintN(64, BigInt(mask ?? 0)).toString(2)].reverse();
  return ranges(bits.flatMap((bit, index) => (bit === "1" ? [index] : [])));
}

/** A command's own exit code may have no description. */
export const exitText = (code, description) => `Exit ${code}${description ? `: ${description}` : ""}`;

/** Reports whether each word of a search is in one of the texts. */
export function matches(search, ...texts) {
  const all = texts.join(" ").toLowerCase();
  return (search ?? "").toLowerCase().split(/\s+/).every((word) => all.includes(word));
}
