// The report's scripts are joined into one, in the order that report.py gives. This is the first.
"use strict";

const $ = (id) => document.getElementById(id);
const counted = (n, word) => `${n.toLocaleString("en")} ${word}${n === 1 ? "" : "s"}`;

// One for each question. The page adds `label`: an answer, CANNOT_TELL, or null for none.
const entries = Array.from(document.querySelectorAll("script.entry"), (element) => {
  element.remove();
  return { ...JSON.parse(element.textContent), label: null };
});
const byKey = new Map(entries.map((entry) => [entry.key, entry]));
const byId = new Map(entries.map((entry) => [entry.id, entry]));
const CANNOT_TELL = "";

// The open question's entry, and what `unpack` gave for it.
let current = null;
let opened = null;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

// A question's `page`, its `record` in the input form, and the `answers` of its replies.
async function unpack(entry) {
  const bytes = Uint8Array.from(atob(entry.packed), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

function tell(message) {
  Object.assign($("message"), { textContent: message, hidden: false });
}
