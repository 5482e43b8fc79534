// People's and models' text: shown as written, with its mathematics typeset.

import { h, mathml, show } from "./dom.js";
import { keysIn, picture } from "./pictures.js";

const ENVIRONMENT = String.raw`(?:align|equation|gather|multline)\*?`;
const FORMULA = new RegExp([
  String.raw`\$\$([^$]{1,2000})\$\$`,
  String.raw`\\\[([^]{1,2000}?)\\\]`,
  String.raw`(\\begin\{${ENVIRONMENT}\}[^]{1,1900}?\\end\{${ENVIRONMENT}\})`,
  String.raw`\\\(([^]{1,2000}?)\\\)`,
  // Within a paragraph, with no space inside the dollars and no digit after: "$5 or $10" is money.
  String.raw`(?<![\\\w])\$(?!\s)((?:[^$\n]|\n(?!\n)){1,2000}?)(?<!\s)\$(?!\d)`,
  String.raw`(\\boxed\{(?:[^{}]|\{(?:[^{}]|\{[^{}]{0,99}\}){0,99}\}){1,99}\})`,
].join("|"), "g");
const FORMULAS_A_REQUEST = 200;
const CHARACTERS_A_REQUEST = 4000;

export function prose(api, text) {
  if (!text) return h("p", { class: "muted" }, "Nothing was written.");
  return h("div", { class: "prose", dir: "auto" }, typeset(api, text));
}

/** Two outputs for one document, side by side. */
export const beforeAndAfter = (api, { before, after }) =>
  h("div", { class: "split even" }, [["Before training", before], ["After training", after]].map(([label, text]) =>
    h("div", {}, h("h3", { class: "label" }, label), prose(api, text))));

/** A document in a pane of its own. A `hidden` span, in code points, is marked and scrolled to. */
export function documentPane(api, text, hidden) {
  const [key] = keysIn(text);
  if (key) return picture(api, `pictures/${key}`);
  const pane = h("div", { class: "pane prose", dir: "auto", role: "region", "aria-label": "Document", tabindex: 0 });
  if (!hidden || hidden.start === hidden.end) return show(pane, typeset(api, text));
  const [before, inside, after] = around(text, hidden).map((part) => typeset(api, part));
  const mark = h("mark", {}, inside);
  requestAnimationFrame(() => (pane.scrollTop = mark.offsetTop - pane.clientHeight / 4));
  return show(pane, before, mark, after);
}

export function around(text, { start, end }) {
  const characters = Array.from(text);
  return [[0, start], [start, end], [end]].map((range) => characters.slice(...range).join(""));
}

/** Nodes for the text. A formula shows its source until the server has set it, or if it cannot. */
function typeset(api, text) {
  const nodes = [];
  const formulas = [];
  let done = 0;
  for (const match of text.matchAll(FORMULA)) {
    const [source, ...forms] = match;
    const holder = h("span", { class: "formula", title: source }, source);
    nodes.push(text.slice(done, match.index), holder);
    formulas.push({ holder, tex: forms.find(Boolean), block: forms.slice(0, 3).some(Boolean) });
    done = match.index + source.length;
  }
  setInTurn(api, formulas);
  return [...nodes, text.slice(done)];
}

/** The server takes only so much at a time. */
async function setInTurn(api, formulas) {
  while (formulas.length) {
    let [count, characters] = [0, 0];
    for (const { tex } of formulas.slice(0, FORMULAS_A_REQUEST)) {
      characters += tex.length;
      if (characters <= CHARACTERS_A_REQUEST) count += 1;
    }
    await setFormulas(api, formulas.splice(0, count));
  }
}

async function setFormulas(api, formulas) {
  const trees = await api.post("typeset", { tex: formulas.map(({ tex }) => tex) }).catch(() => []);
  trees.forEach((tree, index) => {
    const { holder, block } = formulas[index];
    if (tree) show(holder, build({ ...tree, attributes: { display: block ? "block" : "inline" } }));
  });
}

const build = ({ tag, attributes, text, children }) => mathml(tag, attributes, text, children.map(build));
