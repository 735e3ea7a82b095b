// Calls to the API. Paths are relative, so a reverse proxy may add a prefix.

import { credentialHeaders, saveSession, session, sessionSignal } from "./session.js";

class APIError extends Error {
  /** The status is 0 if no answer came. */
  constructor(status, message, warnings = []) {
    super(message);
    Object.assign(this, { status, warnings, unreachable: [0, 502, 504].includes(status) });
  }
}

export const jobPath = (name) => `v1/Frameworks/${encodeURIComponent(name)}`;

/** Adds the parameters that have a value to a path. */
export function withQuery(path, parameters) {
  const given = Object.entries(parameters).filter(([, value]) => (value ?? "") !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export async function call(path, { credentials = session, headers, signal = sessionSignal(), ...options } = {}) {
  const request = new Request(path, { cache: "no-store", signal, ...options, headers: { ...credentialHeaders(credentials), ...headers } });
  const response = await fetch(request).catch(() => {
    throw new APIError(0, "The server does not answer.");
  });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({}));
  const isRevoked = response.status === 401 && credentials === session && (session.token || session.user) && !signal.aborted;
  if (isRevoked) saveSession({});
  throw new APIError(response.status, refusal.message ?? `The server answered ${response.status}.`, warningsOf(response));
}

// A mask of 64 GPUs has more digits than a number holds. A key's closing quote is
// escaped inside a string, so this matches no user's text.
const longMask = /("(?:containerGpus|gpuAttribute)": ?)(-?\d{16,})/g;

/** A proxy that compresses an answer marks its ETag as weak, and If-Match takes no such tag. */
export const etagOf = (response) => response.headers.get("ETag")?.replace(/^W\//, "");

/** Returns { data, etag }. */
export async function getTagged(path, signal) {
  const response = await call(path, { signal });
  const text = await response.text();
  signal?.throwIfAborted();
  return { data: JSON.parse(text.replace(longMask, '$1"$2"')), etag: etagOf(response) };
}

export const getJSON = async (path, signal) => (await getTagged(path, signal)).data;

/** Sends an object, or a document's text in JSON or YAML. */
export function send(method, path, content, headers) {
  const body = typeof content === "object" ? JSON.stringify(content) : content;
  const type = /^\s*\{\s*"/.test(body) ? "application/json" : "application/yaml";
  return call(path, { method, body, headers: { "Content-Type": type, LaunchClientType: "WEB_UI", ...headers } });
}

/** Decodes the headers of the form `Warning: 299 - "text"`. */
export function warningsOf(response) {
  const quoted = response.headers.get("Warning")?.match(/"(?:[^"\\]|\\.)*"/g) ?? [];
  return quoted.map((text) => {
    try {
      return JSON.parse(text);
    } catch {
      return text; // Go has a few escapes that JSON lacks.
    }
  });
}
