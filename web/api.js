// Talking to the server.

import { capital } from "./dom.js";

const KEY = "spyrl-token";
const SLOW_MILLISECONDS = 5000;
const GIVE_UP_MILLISECONDS = 60000;
const RETRY_MILLISECONDS = 1000;
const NO_ANSWER = "The server is not answering. Nothing is lost: try again in a moment.";

export const session = {
  key: KEY,
  get token() {
    return localStorage.getItem(KEY);
  },
  set token(value) {
    if (value) localStorage.setItem(KEY, value);
    else localStorage.removeItem(KEY);
  },
};

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** Whether the same request may work in a moment. */
  get passing() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

/** The requests that are overdue and the polls that are failing. While there are any, the page says so. */
const unanswered = new Set();

function setUnanswered(which, isUnanswered) {
  if (isUnanswered) unanswered.add(which);
  else unanswered.delete(which);
  document.getElementById("offline").hidden = !unanswered.size;
}

/** A client for one token. Its requests and its polling end with `signal`. A `patient` request may take any time. */
export function client(token, signal = new AbortController().signal) {
  async function call(method, path, body, { patient } = {}) {
    const isFile = body instanceof Blob;
    const request = {
      method,
      headers: { Authorization: `Bearer ${encodeURI(token)}`, "Content-Type": isFile ? "application/octet-stream" : "application/json" },
      body: isFile ? body : JSON.stringify(body),
      signal: patient ? signal : AbortSignal.any([signal, AbortSignal.timeout(GIVE_UP_MILLISECONDS)]),
    };
    const overdue = setTimeout(() => setUnanswered(request, !patient), SLOW_MILLISECONDS);
    let response, text;
    try {
      response = await fetch(`api/${path}`, request);
      if (response.headers.get("Content-Type") === "image/png") return await response.blob();
      text = await response.text();
    } catch {
      throw new ApiError(0, NO_ANSWER);
    } finally {
      clearTimeout(overdue);
      setUnanswered(request, false);
    }
    const isJson = text && response.headers.get("Content-Type")?.includes("json");
    const answer = isJson ? JSON.parse(text) : null;
    if (!response.ok) throw new ApiError(response.status, reason(response.status, answer?.detail));
    return answer;
  }

  /** Call `work` again and again, until it returns something true. It outlasts the server's restarts. */
  async function poll(milliseconds, work) {
    signal.addEventListener("abort", () => setUnanswered(work, false));
    for (let done = false; !done; ) {
      const pause = Math.max(milliseconds, unanswered.has(work) ? RETRY_MILLISECONDS : 0);
      if (pause) await new Promise((resolve) => setTimeout(resolve, pause));
      if (signal.aborted) break;
      try {
        done = await work();
        setUnanswered(work, false);
      } catch (error) {
        if (!error.passing) throw error;
        setUnanswered(work, !signal.aborted);
      }
    }
  }

  return {
    get: (path, options) => call("GET", path, undefined, options),
    post: (path, body, options) => call("POST", path, body, options),
    put: (path, body) => call("PUT", path, body),
    delete: (path) => call("DELETE", path),
    poll,
  };
}

/** A refusal as a sentence. One with no detail is from a proxy, or from the limit on a body's size. */
function reason(status, detail) {
  if (status === 413) return "That is too large for the server to take.";
  if (!detail) return status >= 500 ? NO_ANSWER : "The server has refused that.";
  return `${capital(Array.isArray(detail) ? detail.map(plainly).join("; ") : detail)}.`;
}

function plainly({ loc, msg, type }) {
  if (type === "value_error") return msg.replace("Value error, ", "");
  const name = String(loc.at(-1)).replace(/_id$/, "").replaceAll("_", " ");
  if (type.endsWith("too_short")) return `the ${name} is empty`;
  if (type.endsWith("too_long")) return `the ${name} is too long`;
  return `there is no such ${name}`;
}
