// Starting a game.

import { h, show } from "../dom.js";
import { listing, searchBox } from "../listing.js";
import { anyLength, card, field, form, heading, select, submit } from "../parts.js";
import { cutNotice, pasteBox } from "../pasting.js";
import { inWords } from "../pictures.js";
import { invites, openGames, takePlace } from "./invites.js";

/** One click deals a game on a random document, and takes the one person's place in it. */
export const dealButton = (api, text, body, kind) =>
  form(async () => takePlace((await api.post("games", body)).invites[0]), submit(text, kind));

export async function playView({ api, me }) {
  const rules = card("How it goes", h("ol", { class: "steps" },
    h("li", {}, h("strong", {}, "Read. "), `${me.players} players get the same ${me.pictures ? "picture, but the spy's is blank, covered or edited" : "document, but the spy's copy has a part missing"}.`),
    h("li", {}, h("strong", {}, "Write. "), "Everyone does the same task. A spy tries to hide the gap."),
    h("li", {}, h("strong", {}, "Vote. "), "Read what the others wrote, and name the spy. Nobody knows which players are people.")),
    me.method.name !== "game" && h("p", { class: "muted" }, "This run trains by another game. The model writes here as it has learned to, but it has not been taught to find a spy."));
  const start = me.role === "operator"
    ? setUp(api, me)
    : card(`Welcome, ${me.name}`, h("p", {}, "The model takes the other seats."), dealButton(api, "Take a seat", { human_players: 1 }));
  return [
    heading("Play", "Take a seat beside the model. These games are never trained on."),
    h("div", { class: "split even" }, h("div", { class: "stack" }, start, await openGames(api, me)), rules),
  ];
}

function setUp(api, me) {
  const counts = (most) => Array.from({ length: most + 1 }, (_, count) => [count, count]);
  // Each source has its controls, and gives its part of the request, or null until a cut has been seen.
  const sources = { "A random one": { chosen: () => ({}) }, "A stored one": stored(api) };
  if (!me.pictures) sources["Pasted text"] = pasted(api);
  const controls = h("div", { class: "stack" });
  const element = card("A new game", form(start,
    h("fieldset", {}, h("legend", {}, "Document"),
      h("div", { class: "row" }, Object.keys(sources).map((name, index) =>
        h("label", { class: "option" }, h("input", { type: "radio", name: "source", value: name, checked: !index, onchange: () => show(controls, sources[name].controls) }), name)))),
    controls,
    h("div", { class: "row" },
      field(`People in the ${me.players} seats`, select("players", counts(me.players), 1)),
      field("People who only vote", select("voters", counts(10), 0))),
    submit("Deal")));

  async function start(data) {
    const source = await sources[data.get("source")].chosen();
    if (!source) return;
    const game = await api.post("games", { ...source, human_players: Number(data.get("players")), human_voters: Number(data.get("voters")) });
    if (!game.invites.length) location.hash = `#/games/${game.id}`;
    else if (game.invites.length === 1) takePlace(game.invites[0]);
    else show(element, invites(game)).querySelector("h2").focus();
  }
  return element;
}

function pasted(api) {
  const { box, notice } = pasteBox(api, "spyrl-pasted");
  return {
    controls: [field("Your text, which does not join the corpus", box), notice.element],
    chosen: async () => (await notice.seen(box.value)) && { text: box.value },
  };
}

function stored(api) {
  const [search, notice] = [searchBox("Search the documents", () => list.reload()), cutNotice(api)];
  let [id, text] = [null, null];
  async function choose(event) {
    id = Number(event.target.value);
    text = api.get(`documents/${id}`).then((found) => found.text);
    await notice.measure(await text);
  }
  const option = (each) =>
    h("label", { class: "option" },
      h("input", { type: "radio", name: "document", value: each.id, checked: each.id === id, onchange: choose }),
      anyLength(h("strong", {}, `${each.id}. `), inWords(each.text), h("small", {}, each.source)));
  const list = listing(api, "documents", {
    limit: 8,
    filters: () => ({ q: search.value, excerpt: 130 }),
    draw: (items) => h("div", { class: "choices" }, items.map(option)),
    nothing: () => "No document was found.",
  });
  async function chosen() {
    if (!id) throw new Error("Choose a document first.");
    return (await notice.seen(await text)) && { document_id: id };
  }
  return { controls: [search, h("fieldset", {}, h("legend", {}, "Which one"), list.element), notice.element], chosen };
}
