// The list of games. Its filters and its page are in the URL.

import { capital, changeWatcher, h, preview, show } from "../dom.js";
import { badge, empty, field, form, heading, select, submit, table } from "../parts.js";
import { inWords } from "../pictures.js";
import { ownView } from "../spy/index.js";

const ANY = ["", "Any"];

export async function gamesView({ api, query, me }) {
  const results = h("div", {});
  const isNew = changeWatcher();

  async function refresh() {
    const page = await api.get(`games?order=newest&${query}`);
    const state = page.items.map((game) => [game.id, game.status, game.trained_in]);
    // New rows would move the one that somebody is about to open.
    if (results.querySelector("tbody:hover, :focus") || !isNew(state)) return;
    show(results, page.items.length ? h("div", { class: "card" }, gameTable(page.items, query)) : nothing(query), pager(query, page.next));
  }

  await refresh();
  api.poll(2000, refresh);
  return [heading("Games", "Newest first. Open one to see every turn, thought and reward."), filters(query, me), results];
}

function filters(query, me) {
  const choice = (label, name, options) => field(label, select(name, [ANY, ...options], query.get(name)));
  const number = (label, name) => field(label, h("input", { name, type: "number", min: 0, max: 2 ** 31 - 1, value: query.get(name), placeholder: "Any" }));
  function apply(data) {
    location.hash = `#/games?${new URLSearchParams([...data].filter(([, value]) => value))}`;
  }
  return form(apply, h("div", { class: "filters" },
    choice("Status", "status", ["finished", "performing", "voting", "failed"].map((each) => [each, capital(each)])),
    me.human_play && choice(...ownView.filter),
    choice("Started by", "on_request", [["false", "The run"], ["true", "A person"]]),
    number("Document", "document_id"),
    number("Policy version", "policy_version"),
    submit("Filter", "")));
}

/** Each link carries the list's `query`, so that the way back leads to the same list. */
export const gameTable = (games, query) =>
  h("div", { class: "games" }, table("Games", ["Game", "Result", "Trained in", "Policy", "Text"],
    games.map((game) => [
      h("a", { href: `#/games/${game.id}?${query}` }, `Game ${game.id}`),
      result(game),
      game.trained_in.length ? `step ${game.trained_in.join(", ")}` : "",
      game.policy_version,
      h("span", { class: "muted", dir: "auto" }, preview(inWords(game.document ?? game.turns[0]?.output ?? ""), 140)),
    ])));

function result(game) {
  if (game.status !== "finished") return badge(capital(game.status), game.status === "failed" ? "" : "warm");
  return ownView.fits(game) ? ownView.outcome(game) : badge("Finished", "good");
}

const nothing = (query) =>
  query.size
    ? empty("No game matches", h("a", { href: "#/games" }, "Clear the filters"))
    : empty("No games yet", "They appear here as the run deals them.");

function pager(query, next) {
  function link(text, cursor) {
    const target = new URLSearchParams(query);
    if (cursor) target.set("cursor", cursor);
    else target.delete("cursor");
    return h("a", { class: "button", href: `#/games?${target}` }, text);
  }
  return h("div", { class: "row pager" }, query.has("cursor") && link("Newest"), next && link("Older", next));
}
