// Choosing files to upload, and how each upload went.

import { capital, h, plural, show } from "../dom.js";
import { anyLength, card, field, form, submit } from "../parts.js";
import { announce, upload, uploads } from "../uploads.js";

export function addingCard(signal, me) {
  const files = h("input", { type: "file", multiple: true, required: true });
  const status = h("div", { class: "stack", role: "status" });

  function send() {
    for (const file of files.files) upload(file);
    files.value = "";
  }

  uploads.addEventListener("change", () => show(status, uploads.all.map(report)), { signal });
  announce();
  return card("Add files",
    h("p", {}, me.pictures ? "PNG, JPEG, WebP or Parquet" : "Text, code, HTML, PDF, DOCX, PPTX, EPUB, mail, JSON, JSON Lines, CSV, TSV, xlsx or Parquet",
      ", also compressed or in an archive. They join the next epoch."),
    form(send, field("Files", files), submit("Upload")),
    status);
}

function report(entry) {
  const { file, answer, error } = entry;
  const line = (...text) => h("p", {}, anyLength(h("strong", {}, `${file.name}: `), text));
  if (!answer) return line(error ? h("span", { class: "problem" }, error) : "sending…");
  const question = answer.text_fields.length > 0 && [h("p", {}, "Which column holds the documents?"), columns(entry)];
  const { added, rejected, rejections, fields } = answer;
  const taken = fields.map((each) => ` The text is the field ${each.taken}${each.left.length ? `, and not ${each.left.join(", ")}` : ""}.`);
  const reasons = [...new Set(rejections.map((each) => each.reason))];
  return h("div", { class: "stack upload" },
    line(`${plural(added, "document")} added`, rejected > 0 && `, ${rejected} left out`, ".", [...new Set(taken)]),
    reasons.slice(0, 3).map((reason) => h("small", {}, anyLength(`${capital(reason)}.`))),
    reasons.length > 3 && h("small", {}, "The other reasons are under Left out."),
    question);
}

function columns(entry) {
  function choose(name) {
    uploads.all.splice(uploads.all.indexOf(entry), 1);
    upload(entry.file, name);
  }
  return h("div", { class: "row" }, entry.answer.text_fields.map((name) => h("button", { onclick: () => choose(name) }, name)));
}
