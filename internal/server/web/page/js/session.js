// Who the user is. The token travels in a header, never in a cookie or a URL, so
// no other site can make the browser use it.

const key = "heddle.session";

function load() {
  try {
    return JSON.parse(sessionStorage.getItem(key) ?? localStorage.getItem(key));
  } catch {
    return null; // Storage is blocked, or holds something else.
  }
}

export const session = { token: "", user: "", ...load() };

let ending = new AbortController();
const listeners = [];

/** Is aborted when the present credentials are replaced, so that nothing begun under them goes on. */
export const sessionSignal = () => ending.signal;

/** Has `listener` called whenever the credentials are replaced. */
export const onSessionEnd = (listener) => listeners.push(listener);

function replaceSession({ token = "", user = "" }) {
  Object.assign(session, { token, user });
  ending.abort();
  ending = new AbortController();
  for (const listener of listeners) listener();
}

/** Keeps the credentials for this tab or, with `remember`, for this browser. */
export function saveSession({ token = "", user = "", remember = false }) {
  try {
    localStorage.removeItem(key);
    sessionStorage.removeItem(key);
    if (token || user) (remember ? localStorage : sessionStorage).setItem(key, JSON.stringify({ token, user }));
  } catch {
    // Without storage they last until the page is closed.
  }
  replaceSession({ token, user });
}

/** Follows a sign-out in another tab, or one made while the browser kept this page for its Back button. */
function followStorage() {
  const { token = "", user = "" } = load() ?? {};
  if (token !== session.token || user !== session.user) replaceSession({ token, user });
}

addEventListener("storage", followStorage);
addEventListener("pageshow", (event) => event.persisted && followStorage());

export function credentialHeaders({ token, user }) {
  return { ...(token && { Authorization: `Bearer ${token}` }), ...(user && { UserName: user }) };
}
