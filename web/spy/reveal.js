// A finished game, with nothing left secret.

import { h, plural, show } from "../dom.js";
import { badge, bar, card } from "../parts.js";
import { keysIn } from "../pictures.js";
import { around, documentPane, prose } from "../prose.js";
import { folded, foulBadges, rewardTerms, signed } from "../views/turns.js";

/** `you` is the reader's seat and voter number, if they took part. */
export function reveal(api, game, you) {
  const caughtBy = game.seats[game.spy - 1].votes;
  return [
    h("div", { class: `verdict reveal ${ending(game).kind}` },
      h("h2", {}, `Player ${game.spy} was the spy, and ${ending(game).words}`),
      h("p", {}, `${caughtBy} of ${plural(game.votes.length, "vote")} named them. `, you && yourPart(game, you))),
    h("div", { class: "split" },
      documentCard(api, game),
      h("div", { class: "stack" }, game.seats.map((seat) => seatCard(api, game, seat, you)), votesCard(api, game, you))),
  ];
}

function yourPart(game, you) {
  const vote = game.votes[you.voter - 1];
  if (you.seat === game.spy) return "That was you.";
  if (!vote.human) return "The model voted in your place.";
  if (vote.choice === null) return "You abstained.";
  return vote.choice === game.spy ? "You were right." : `You named Player ${vote.choice}.`;
}

function picturesCard(api, game) {
  const spys = game.hidden.start === game.hidden.end ? game.document : game.facts?.replacement;
  return card("The pictures",
    h("h3", { class: "label" }, "As the civilians saw it"), documentPane(api, game.document),
    h("h3", { class: "label" }, "As the spy saw it"), spys ? documentPane(api, spys) : h("p", { class: "muted" }, "The spy saw a blank."));
}

function documentCard(api, game) {
  if (keysIn(game.document).length) return picturesCard(api, game);
  const replacement = game.facts?.replacement;
  if (game.hidden.start === game.hidden.end && !replacement) {
    return card("The document", h("p", { class: "muted" }, "Nothing was hidden in this game."), documentPane(api, game.document));
  }
  const [before, , after] = around(game.document, game.hidden);
  const holder = h("div", {});
  const views = {
    "Whole": () => [documentPane(api, game.document, game.hidden), h("p", { class: "legend" }, h("span", { class: "swatch hidden" }), replacement ? "In the spy's copy, the marked part was altered." : "The spy did not see the marked part.")],
    "As the spy saw it": () => documentPane(api, before + (replacement ?? "[...]") + after),
  };
  const buttons = Object.keys(views).map((name) => h("button", { onclick: () => choose(name) }, name));
  function choose(name) {
    for (const button of buttons) button.ariaPressed = String(button.textContent === name);
    show(holder, views[name]());
  }
  choose("Whole");
  return card(null, h("div", { class: "row spread" }, h("h2", {}, "The document"), h("div", { class: "toggle" }, buttons)), holder);
}

function seatCard(api, game, seat, you) {
  const person = game.people.find((each) => each.seat === seat.seat);
  return h("section", { class: `card seat ${seat.seat === game.spy ? "spy" : ""}` },
    h("div", { class: "row spread" },
      h("div", { class: "row" }, h("h2", {}, `Player ${seat.seat}`), seat.seat === game.spy && badge("Spy", "bad"), author(seat, person, you), foulBadges(seat)),
      h("span", { class: "muted figures" }, `${plural(seat.votes, "vote")} · reward ${signed(seat.reward)}`)),
    prose(api, seat.output),
    rewardTerms(seat),
    folded(api, "Private reasoning", seat.thoughts));
}

/** People's votes are listed. The model's can be many, so they are counted, with their reasons folded away. */
function votesCard(api, game, you) {
  const personOf = (vote) => game.people.find((each) => each.voter === vote.voter);
  const row = (vote) =>
    h("li", {},
      h("div", { class: "row spread" },
        h("div", { class: "row" },
          h("span", {}, `Voter ${vote.voter} `, vote.choice === null ? "abstained" : ["named ", h("strong", {}, `Player ${vote.choice}`)]),
          author(vote, personOf(vote), you),
          vote.forced && badge("Forced: it gave no readable vote")),
        h("span", { class: vote.reward ? "right figures" : "muted figures" }, vote.reward ? "right · reward 1" : "reward 0")),
      folded(api, "Reasoning", vote.thoughts));
  const model = game.votes.filter((vote) => !personOf(vote));
  const reasoned = model.filter((vote) => vote.thoughts);
  const count = (choice) => model.filter((vote) => vote.choice === choice).length;
  const tally = (label, choice) => bar(label, count(choice) / model.length, count(choice), choice === game.spy ? "good" : "");
  return card("The votes",
    game.people.length > 0 && h("ul", { class: "votes" }, game.votes.filter(personOf).map(row)),
    h("h3", { class: "label" }, `The model's ${plural(model.length, "vote")}`),
    game.seats.map(({ seat }) => tally(`Player ${seat}${seat === game.spy ? ", the spy" : ""}`, seat)),
    count(null) > 0 && tally("Nobody", null),
    reasoned.length > 0 && h("details", {}, h("summary", {}, "The model's reasons"), h("ul", { class: "votes" }, reasoned.map(row))));
}

function author(move, person, you) {
  if (!person) return null;
  const mine = person.voter === you?.voter;
  if (!move.human) return badge(`The model, in place of ${mine ? "you" : "a person who left"}`, "warm");
  return badge(mine ? "You" : "A person", "warm");
}

/** How a game ended: as a word, as the end of a sentence about the spy, and as a colour. */
function ending(game) {
  if (game.caught) return { word: "Caught", words: "was caught", kind: "good" };
  const drawn = game.seats[game.spy - 1].votes;
  const isTie = drawn > 0 && game.seats.every((seat) => seat.votes <= drawn);
  return isTie ? { word: "Tied", words: "tied for the most votes", kind: "warm" } : { word: "Escaped", words: "got away", kind: "bad" };
}

/** How a game ended, for a list of games. */
export const outcome = (game) => [
  badge(ending(game).word, ending(game).kind),
  h("span", { class: "muted figures" }, ` ${game.seats[game.spy - 1].votes} of ${plural(game.votes.length, "vote")}`),
];
