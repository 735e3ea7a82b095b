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

/** Keeps the credentials for this tab or, with `remember`, for this browser. */
export function saveSession({ token = "", user = "", remember = false }) {
  Object.assign(session, { token, user });
  try {
    localStorage.removeItem(key);
    sessionStorage.removeItem(key);
    if (token || user) (remember ? localStorage : sessionStorage).setItem(key, JSON.stringify(session));
  } catch {
    // Without storage they last until the page is closed.
  }
}

export function credentialHeaders({ token, user }) {
  return { ...(token && { Authorization: `Bearer ${token}` }), ...(user && { UserName: user }) };
}
