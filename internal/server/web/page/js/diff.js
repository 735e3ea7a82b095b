// Compares and merges texts by line.

// Past this many pairs of lines, all between the first and last change counts as one.
const maxPairs = 4_000_000;

/** Returns the edits from one text to another: each replaces the lines from `start` up to `end` with `lines`. */
function edits(before, after) {
  const [a, b] = [before.split("\n"), after.split("\n")];
  const shortest = Math.min(a.length, b.length);
  let head = 0;
  while (head < shortest && a[head] === b[head]) head++;
  let tail = 0;
  while (head + tail < shortest && a.at(-1 - tail) === b.at(-1 - tail)) tail++;

  const common = commonLines(a.slice(head, a.length - tail), b.slice(head, b.length - tail)).map(([i, j]) => [head + i, head + j]);
  const found = [];
  let [start, from] = [head, head];
  for (const [end, to] of [...common, [a.length - tail, b.length - tail]]) {
    if (end > start || to > from) found.push({ start, end, lines: b.slice(from, to) });
    [start, from] = [end + 1, to + 1];
  }
  return found;
}

/** Returns a longest common subsequence, as pairs of positions. */
function commonLines(a, b) {
  if (a.length * b.length > maxPairs) return [];
  const longest = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      longest[i][j] = a[i] === b[j] ? longest[i + 1][j + 1] + 1 : Math.max(longest[i + 1][j], longest[i][j + 1]);
    }
  }
  const pairs = [];
  for (let i = 0, j = 0; i < a.length && j < b.length;) {
    if (a[i] === b[j]) pairs.push([i++, j++]);
    else if (longest[i + 1][j] >= longest[i][j + 1]) i++;
    else j++;
  }
  return pairs;
}

/** Returns a function from a line's number in one text to its number in the other. Both count from 1. */
export function followLines(before, after) {
  const all = edits(before, after);
  return (line) => {
    let shift = 0;
    for (const { start, end, lines } of all) {
      if (line <= start) break;
      if (line <= end) return Math.max(1, shift + Math.min(line, start + lines.length));
      shift += lines.length - (end - start);
    }
    return line + shift;
  };
}

const collide = (a, b) => (a.start < b.end && b.start < a.end) || (a.start === b.start && a.end === b.end);

/**
 * Joins two sets of changes to a base. Where both changed the same lines, mine stay,
 * and `overruled` has the lines of theirs that were left out.
 */
export function merge(base, mine, theirs) {
  const [myEdits, theirEdits] = [edits(base, mine), edits(base, theirs)];
  const lost = theirEdits.filter((edit) => myEdits.some((my) => collide(my, edit)));
  const applied = [...myEdits, ...theirEdits.filter((edit) => !lost.includes(edit))].sort((a, b) => a.start - b.start || a.end - b.end);
  const lines = base.split("\n");
  const parts = applied.flatMap((edit, i) => [lines.slice(applied[i - 1]?.end ?? 0, edit.start), edit.lines]);
  const text = [...parts, lines.slice(applied.at(-1)?.end ?? 0)].flat().join("\n");

  const isInMine = (edit, line) => myEdits.some((my) => collide(my, edit) && my.lines.includes(line));
  return { text, overruled: lost.flatMap((edit) => edit.lines.filter((line) => !isInMine(edit, line))) };
}
