// One game, for the operator.

import { h, show } from "../dom.js";
import { empty, heading } from "../parts.js";
import { reveal } from "./reveal.js";

export async function gameView({ api, id }) {
  const load = () => api.get(`games/${encodeURIComponent(id)}`);
  const content = h("div", {});
  const ended = (game) => ["finished", "failed"].includes(game.status);

  function present(game) {
    const body = {
      finished: () => reveal(api, game),
      failed: () => empty("This game failed", `It was not trained on. The cause: ${game.failure}.`),
    }[game.status] ?? (() => empty("This game is in play", "The spy stays secret, from you too, until it ends."));
    show(content, heading(`Game ${game.id}`, facts(game), h("a", { class: "button", href: "#/games" }, "All games")), body());
    return ended(game);
  }

  if (!present(await load())) {
    api.poll(1000, async () => {
      const game = await load();
      return ended(game) && present(game);
    });
  }
  return content;
}

function facts(game) {
  if (game.status !== "finished") return game.task;
  const filter = (name, value, text) => h("a", { href: `#/games?${name}=${value}` }, text);
  return [
    game.task,
    game.document_id ? filter("document_id", game.document_id, `document ${game.document_id}`) : "a pasted text",
    filter("policy_version", game.policy_version, `policy version ${game.policy_version}`),
    game.trained_in.length ? `trained on in step ${game.trained_in.join(" and ")}` : "not trained on",
  ].flatMap((part, index) => (index ? [" · ", part] : [part]));
}
