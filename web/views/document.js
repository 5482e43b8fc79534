// One document: its text as it was extracted, and its games.

import { h, plural, show } from "../dom.js";
import { listing } from "../listing.js";
import { anyLength, askFirst, badge, card, empty, form, heading } from "../parts.js";
import { keysIn, picture } from "../pictures.js";
import { gameTable } from "./games.js";

const CHARACTERS_AT_ONCE = 50000;

export async function documentView({ api, id }) {
  const [top, path] = [h("div", {}), `documents/${encodeURIComponent(id)}`];

  async function refresh() {
    const found = await api.get(path);
    show(top, heading(`Document ${found.id}`, [anyLength(found.source), " ", sideBadge(found)],
      withdrawal(api, path, "this document", found.withdrawn, refresh), h("a", { class: "button", href: "#/documents" }, "All documents")));
    return found;
  }

  const { text, held_out } = await refresh();
  const games = listing(api, "games", {
    limit: 10,
    filters: () => ({ document_id: id, order: "newest" }),
    draw: (items) => gameTable(items, `document_id=${id}`),
    nothing: () => empty("No game has been played on it", held_out && "It is held out to test the model, so it is never trained on."),
  });
  return [top, h("div", { class: "split even" }, picturesCard(api, text) || textCard(text), card("Its games", games.element))];
}

function picturesCard(api, text) {
  const labels = ["The picture", "Its edited copy"];
  const keys = keysIn(text);
  return keys.length > 0 && card(null, keys.map((key, index) => [h("h2", {}, labels[index]), picture(api, `pictures/${key}`, labels[index])]));
}

/** Nothing is typeset here, since this is what the model reads. */
function textCard(text) {
  const pane = h("div", { class: "pane prose", dir: "auto", role: "region", "aria-label": "Document", tabindex: 0 });
  const more = h("button", { onclick: extend }, "Show more of it");
  let shown = 0;
  function extend() {
    shown += CHARACTERS_AT_ONCE;
    show(pane, text.slice(0, shown));
    more.hidden = shown >= text.length;
  }
  extend();
  return card("The text, as it was extracted", pane, h("div", { class: "row spread" }, h("span", { class: "legend" }, plural(text.length, "character")), more));
}

export const sideBadge = ({ held_out, withdrawn }) => (withdrawn ? badge("Out of play", "bad") : held_out ? badge("Held out", "warm") : badge("To play", "good"));

/** The button that takes the documents at `path` out of play, or puts them back. */
export function withdrawal(api, path, name, isWithdrawn, refresh) {
  const by = (method) => () => api[method](`${path}/withdrawal`).then(refresh);
  return isWithdrawn
    ? form(by("delete"), h("button", { "aria-label": `Put back ${name}` }, "Put back"))
    : askFirst("Take out", "No new game will be dealt on it. What the model has learned from it stays.", by("put"), { "aria-label": `Take out ${name}` });
}
