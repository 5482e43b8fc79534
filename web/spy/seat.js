// One person's place in one game: write, wait, vote, and the reveal.

import { client } from "../api.js";
import { changeWatcher, h, plural, show } from "../dom.js";
import { badge, card, heading } from "../parts.js";
import { picture } from "../pictures.js";
import { documentPane, prose } from "../prose.js";
import { ballot, editor } from "./moves.js";
import { dealButton } from "./play.js";
import { reveal } from "./reveal.js";

const HEADINGS = { write: "Your turn to write", vote: "Who is the spy?", wait: "Waiting for the others", done: "The reveal" };

export async function seatView({ id: token, signal, me, api: own }) {
  const api = client(token, signal);
  const [content, clock, notice] = [h("div", {}), h("span", { role: "timer" }), h("p", { class: "notice", role: "status" })];
  const isNewStage = changeWatcher();
  let [move, movedAt] = [null, 0];

  function present(view) {
    show(clock, view.seconds_left !== null && badge(`${timeLeft(view.seconds_left)} left`, view.seconds_left < 60 ? "bad" : ""));
    if (notice.textContent !== news(view)) show(notice, news(view));
    // Only a new stage is drawn again, so that nothing half typed or half chosen is lost.
    if (isNewStage([view.status, view.turn, view.replaced, view.output])) {
      content.dataset.title = view.turn === "vote" ? "Your turn to vote" : HEADINGS[view.turn];
      show(content, heading(HEADINGS[view.turn], identity(view), view.reveal ? me && again(own, view) : clock), notice, body(view));
      content.querySelector("h1").focus();
    }
    return view.turn === "done";
  }

  async function send(path, choice) {
    const view = await api.post(`seat/${path}`, choice);
    movedAt = performance.now();
    present(view);
  }

  function body(view) {
    move = {
      write: () => editor(api, token, view, (text) => send("output", { text })),
      vote: () => ballot(api, token, view, (vote) => send("vote", vote)),
    }[view.turn]?.();
    if (view.reveal) return reveal(api, view.reveal, view);
    const outputs = view.turn === "vote" ? [] : view.outputs.map((output, index) => card(`Player ${(index % view.players) + 1}`, prose(api, output)));
    const task = move ? [outputs, move.element] : [waiting(view), outputs.length ? outputs : view.output && card("You wrote", prose(api, view.output))];
    const shown = view.picture ? card("The picture", picture(api, "seat/picture")) : card("The document", documentPane(api, view.document, view.gap));
    return h("div", { class: "split" }, shown, h("div", { class: "stack" }, task));
  }

  if (!present(await api.get("seat"))) {
    api.poll(1000, async () => {
      const askedAt = performance.now();
      const view = await api.get("seat");
      if (askedAt < movedAt) return false; // it is older than what a move brought back
      const isOver = present(view);
      move?.typed.follow(view.draft, askedAt);
      return isOver;
    });
  }
  return content;
}

function identity(view) {
  if (!view.seat) return `Game ${view.game}. You only vote.`;
  const role = view.role === "spy" ? badge("The spy", "bad") : badge("A civilian", "good");
  return [`Game ${view.game}. You are Player ${view.seat}. `, role];
}

function news(view) {
  if (view.replaced) return "Your time ran out, so the model has taken your place.";
  if (view.absent) return `The game is waiting for ${plural(view.absent, "invite")} to be opened. Until then your clock does not run.`;
  if (view.model_joins_in) return `The model is busy training. It joins this game in ${view.model_joins_in > 60 ? "a few minutes" : "under a minute"}.`;
  if (!view.replacements) return "";
  return `The model has taken ${plural(view.replacements, "place")} of people who ran out of time.`;
}

function waiting(view) {
  const doing = view.status === "voting" ? "The votes are coming in." : "The players are writing.";
  return card(null, h("p", { class: "waiting" }, view.voted ? "Your vote is in. " : "", doing));
}

const again = (api, view) =>
  view.seat ? dealButton(api, "Play again", { human_players: 1 }) : dealButton(api, "Next game", { human_voters: 1 });

const timeLeft = (seconds) => `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
