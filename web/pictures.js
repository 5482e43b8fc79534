// Pictures. A document's text only names its picture, which takes the token to fetch.

import { h, show } from "./dom.js";

const NAMED = /^\[picture ([0-9a-f]{13})\](?: \[picture ([0-9a-f]{13})\])?$/;

/** The keys of a document's picture and of its edited copy. A text has none. */
export const keysIn = (text) => NAMED.exec(text)?.slice(1).filter(Boolean) ?? [];

/** A document in a word, where a list has no room for a picture. */
export const inWords = (text) => ["", "A picture", "A picture and its edited copy"][keysIn(text).length] || text;

export function picture(api, path, description = "The picture") {
  const holder = h("div", { class: "picture" });
  api.get(path).then((file) => {
    const source = URL.createObjectURL(file);
    show(holder, h("img", { src: source, alt: description, onload: () => URL.revokeObjectURL(source) }));
  }, (error) => show(holder, h("p", { class: "problem" }, error.message)));
  return holder;
}
