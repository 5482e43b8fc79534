import { session } from "../api.js";
import { h } from "../dom.js";
import { card, field, form, heading, submit } from "../parts.js";

export function signInView(refusal, proceed) {
  function signIn(data) {
    session.token = data.get("token").trim().split("#token=").at(-1);
    proceed();
  }
  return h("div", { class: "narrow" },
    heading("Find the spy", "The players all do one task, but one of them sees only part of the document. Can you tell which?"),
    card("Sign in",
      refusal && h("p", { class: "problem", role: "alert" }, refusal),
      form(signIn,
        field("Your link or token", h("input", { name: "token", type: "password", required: true, autocomplete: "off" })),
        submit("Open the run")),
      h("p", { class: "muted" }, "The server prints the operator's link when it starts, and so does ", h("code", {}, "spyrl link RUN"), ". A guest gets a link from the operator.")));
}
