// Reads a log from the API, a chunk at a time.

import { call, warningsOf, withQuery } from "./api.js";
import { repeat } from "./live.js";
import { Terminal } from "./terminal.js";

const tailBytes = 256 << 10;

/** An attempt is "FRAMEWORK_ATTEMPT/ATTEMPT", or a part of that. Empty means the latest. */
async function readChunk(path, attempt, parameters, signal) {
  const [FrameworkAttempt, Attempt] = (attempt ?? "").split("/");
  const response = await call(withQuery(path, { FrameworkAttempt, Attempt, ...parameters }), { signal });
  const bytes = await response.arrayBuffer();
  signal?.throwIfAborted();
  const offset = Number(response.headers.get("Heddle-Log-Offset"));
  return {
    bytes, offset, next: offset + bytes.byteLength, warnings: warningsOf(response),
    attempt: response.headers.get("Heddle-Log-Attempt"), complete: response.headers.get("Heddle-Log-Complete") === "true",
  };
}

/**
 * Returns { terminal, complete, error }. Unless an attempt is named, it follows the task across retries.
 * A new run of the job has new logs at the same path.
 */
export function followLog(path, attempt, run) {
  return repeat(`log ${path} ${attempt} ${run}`, path, async (log, signal) => {
    log.terminal ??= new Terminal();
    if (log.next > 0 && !log.complete) {
      const chunk = await readChunk(path, log.attempt, { Offset: log.next }, signal);
      append(log, chunk);
      if (chunk.bytes.byteLength > tailBytes) return 50; // The task may be writing faster than we read.
    } else if (log.next > 0) {
      const latest = await readChunk(path, attempt, { Limit: 1 }, signal);
      if (latest.attempt !== log.attempt) Object.assign(log, { next: 0, complete: false });
    } else {
      begin(log, await readChunk(path, attempt, { Offset: -tailBytes }, signal));
    }
    return log.complete ? 2000 : 500;
  });
}

function begin(log, chunk) {
  const { terminal } = log;
  if (chunk.attempt !== log.attempt && terminal.lines.length > 0) terminal.note(`Restarted as attempt ${chunk.attempt.split("/")[1]}`);
  for (const warning of chunk.warnings) terminal.note(warning);
  Object.assign(log, { attempt: chunk.attempt, next: chunk.offset, decoder: new TextDecoder() });
  terminal.truncated ||= chunk.offset > 0;
  append(log, chunk);
}

function append(log, chunk) {
  if (chunk.offset > log.next) log.terminal.note("Some output was rotated away before it could be read");
  log.terminal.write(log.decoder.decode(chunk.bytes, { stream: true }));
  Object.assign(log, { next: chunk.next, complete: chunk.complete });
}

/** Saves all that the node still has of a log as a file. */
export async function downloadLog(path, attempt, fileName) {
  const Limit = 8 << 20;
  const chunks = [await readChunk(path, attempt, { Limit })];
  while (!chunks.at(-1).complete && chunks.at(-1).bytes.byteLength > 0) {
    chunks.push(await readChunk(path, chunks[0].attempt, { Offset: chunks.at(-1).next, Limit }));
  }
  const url = URL.createObjectURL(new Blob(chunks.map((chunk) => chunk.bytes)));
  Object.assign(document.createElement("a"), { href: url, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}
