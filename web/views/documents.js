// The corpus: its files, its documents, and what was left out.

import { capital, changeWatcher, h, plural, show, whole } from "../dom.js";
import { listing, searchBox } from "../listing.js";
import { anyLength, card, empty, heading, select, table } from "../parts.js";
import { uploads } from "../uploads.js";
import { addingCard } from "./adding.js";
import { inWords } from "../pictures.js";
import { sideBadge, withdrawal } from "./document.js";

export async function documentsView({ api, me, query, signal }) {
  const [totals, isNew] = [h("span", {}), changeWatcher()];
  const file = query.get("file") && (await api.get(`documents/files/${encodeURIComponent(query.get("file"))}`));

  async function showTotals() {
    const counts = await api.get("documents/counts");
    show(totals, `${plural(counts.training, "document")} to play, ${whole(counts.held_out)} held out to test the model, and ${whole(counts.rejected)} left out.`,
      counts.withdrawn > 0 && ` ${whole(counts.withdrawn)} more ${counts.withdrawn > 1 ? "are" : "is"} out of play.`);
  }

  const refresh = () => Promise.all([showTotals(), ...[files, documents, rejections].map((each) => each.reload())]);
  const [files, documents, rejections] = [fileList(api, refresh), documentList(api, query, file), rejectionList(api)];
  const ended = () => uploads.all.map((each) => Boolean(each.answer));
  isNew(ended());
  uploads.addEventListener("change", () => isNew(ended()) && refresh(), { signal });
  await showTotals();
  if (file) return [heading("Documents", anyLength(`These are from ${file.name}.`), h("a", { class: "button", href: "#/documents" }, "All documents")), documents.element];
  return [
    heading("Documents", totals),
    h("div", { class: "stack" }, h("div", { class: "split even" }, addingCard(signal, me), files.element), documents.element, rejections.element),
  ];
}

/** A card with a search box over a list. */
function searchable(api, path, title, { label, value, filters, controls, ...options }) {
  const search = searchBox(label, () => list.reload(), value);
  const list = listing(api, path, { ...options, filters: () => filters(search.value) });
  return { element: card(title, h("div", { class: "row search" }, search, controls), list.element), reload: list.reload };
}

function fileList(api, refresh) {
  function row({ id, name, training, held_out, withdrawn }) {
    const all = training + held_out;
    const counts = `${whole(training)} to play, ${whole(held_out)} held out${withdrawn ? `; ${withdrawn < all ? whole(withdrawn) : "all"} out of play` : ""}`;
    return [[h("a", { href: `#/documents?file=${id}` }, anyLength(name)), h("small", {}, counts)], withdrawal(api, `documents/files/${id}`, name, withdrawn === all, refresh)];
  }
  return searchable(api, "documents/files", "Files", {
    label: "Search the files' names",
    limit: 5,
    filters: (q) => ({ q }),
    draw: (items) => table("Files", ["Newest first", "Action"], items.map(row)),
    nothing: () => empty("No file was found"),
  });
}

function documentList(api, query, file) {
  const side = select("held_out", [["", "Both sides"], ["false", "To play"], ["true", "Held out"]], query.get("held_out"));
  side.ariaLabel = "Side of the split";
  side.addEventListener("change", () => list.reload());

  /** The filters go into the address too, so that Back returns to the same list. */
  function filters(q) {
    const chosen = Object.entries({ q, held_out: side.value, file: file?.id }).filter(([, value]) => value);
    if (side.isConnected) history.replaceState(null, "", `#/documents?${new URLSearchParams(chosen)}`);
    return { ...Object.fromEntries(chosen), excerpt: 160 };
  }
  const row = (each) => [[h("a", { href: `#/documents/${each.id}` }, anyLength(each.source)), h("small", {}, anyLength(inWords(each.text)))], sideBadge(each)];
  const list = searchable(api, "documents", "Find a document", {
    label: "Search the texts and names",
    value: query.get("q"),
    controls: side,
    limit: 10,
    filters,
    draw: (items) => table("Documents", ["Document", "Side"], items.map(row)),
    nothing: () => empty("No document was found"),
  });
  return list;
}

/** Neighbouring rows of one file that have one reason share a line, so that they bury no other. */
function rejectionList(api) {
  function rows(items) {
    const groups = [];
    for (const { source, reason } of items) {
      const key = `${source.replace(/:\d+$/, "")} ${reason}`;
      if (groups.at(-1)?.key === key) groups.at(-1).sources.push(source);
      else groups.push({ key, reason, sources: [source] });
    }
    return groups.map(({ sources, reason }) => [
      anyLength(sources.length > 1 ? h("details", {}, h("summary", {}, `${sources.at(-1)}, and ${whole(sources.length - 1)} more`), sources.toReversed().join(", ")) : sources[0]),
      anyLength(capital(reason)),
    ]);
  }
  return searchable(api, "documents/rejections", "Left out", {
    label: "Search the names and reasons",
    limit: 200,
    filters: (q) => ({ q, order: "newest" }),
    draw: (items) => table("Left out", ["Where", "Why"], rows(items)),
    nothing: () => empty("Nothing was found", "Whatever is empty, a duplicate or unreadable is listed here."),
  });
}
