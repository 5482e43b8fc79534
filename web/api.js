// Talking to the server.

const KEY = "spyrl-token";

export const session = {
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
    return this.status === 0 || this.status >= 500;
  }
}

/** A client for one token. Its requests and its polling end with `signal`. */
export function client(token, signal) {
  async function call(method, path, body) {
    const isFile = body instanceof Blob;
    const headers = { Authorization: `Bearer ${encodeURI(token)}`, "Content-Type": isFile ? "application/octet-stream" : "application/json" };
    let response, text;
    try {
      response = await fetch(`api/${path}`, { method, headers, signal, body: isFile ? body : JSON.stringify(body) });
      text = await response.text();
    } catch {
      throw new ApiError(0, "The server is not answering. Nothing is lost: try again in a moment.");
    }
    const isJson = text && response.headers.get("Content-Type")?.includes("json");
    const answer = isJson ? JSON.parse(text) : null;
    if (!response.ok) throw new ApiError(response.status, reason(answer?.detail ?? response.statusText));
    return answer;
  }

  /** Call `work` again and again, until it returns true. It outlasts the server's restarts. */
  async function poll(milliseconds, work) {
    const offline = document.getElementById("offline");
    for (let done = false; !done; ) {
      await new Promise((resolve) => setTimeout(resolve, milliseconds));
      if (signal.aborted) break;
      try {
        done = await work();
        offline.hidden = true;
      } catch (error) {
        if (!error.passing) throw error;
        offline.hidden = signal.aborted;
      }
    }
  }

  return {
    get: (path) => call("GET", path),
    post: (path, body) => call("POST", path, body),
    put: (path, body) => call("PUT", path, body),
    delete: (path) => call("DELETE", path),
    poll,
  };
}

function reason(detail) {
  const text = Array.isArray(detail)
    ? detail.map((each) => `${each.loc.at(-1)}: ${each.msg}`).join("; ")
    : detail;
  return `${text.charAt(0).toUpperCase()}${text.slice(1)}.`;
}
