// Voting on the model's games, and how people compare with it.

import { changeWatcher, h, percent, plural, show, whole } from "../dom.js";
import { anyLength, bar, card, empty, heading, table } from "../parts.js";
import { openGames } from "./invites.js";
import { dealButton } from "./play.js";

export async function voteView({ api, me }) {
  const board = h("div", { class: "stack" });
  const isNew = changeWatcher();
  async function refresh() {
    const scores = await api.get("scoreboard");
    if (isNew(scores)) show(board, scoreboard(scores));
  }
  const [open] = await Promise.all([openGames(api, me), refresh()]);
  api.poll(3000, refresh);
  return [
    heading("Vote", "Can you find the spy more often than the model does?"),
    h("div", { class: "split even" },
      h("div", { class: "stack" }, card("Judge a game",
        h("p", {}, `The model plays all ${me.players} seats. ${me.pictures ? "You see the picture and what each player wrote, and name the one who saw another." : "You read the whole document and what each player wrote, and name the one who saw only part of it."}`),
        dealButton(api, "Deal me a game", { human_voters: 1 })), open),
      card("Scoreboard", board)),
  ];
}

function scoreboard({ everyone, guests }) {
  if (!everyone) return empty("No votes yet", "Yours can be the first.");
  const right = (name, share, kind) => bar(name, share, percent(share), kind);
  return [
    right("People", everyone.people, "warm"),
    right("The model", everyone.model, "good"),
    right("Chance", everyone.chance, ""),
    h("p", { class: "muted" }, `Over ${plural(everyone.votes, "vote")} by people, and the model's on the same games. A spy's own vote is left out, and an abstention counts as a miss.`),
    guests.length > 0 && table("Guests' scores", ["Guest", "Votes", "Right", "Model", "Chance"],
      guests.map((each) => [anyLength(each.name), whole(each.votes), ...[each.people, each.model, each.chance].map(percent)])),
  ];
}
