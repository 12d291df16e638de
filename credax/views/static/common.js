// The report's scripts are joined into one, in the order that report.py gives. This is the first.
"use strict";

const $ = (id) => document.getElementById(id);
const counted = (n, word) => `${n.toLocaleString("en")} ${word}${n === 1 ? "" : "s"}`;

// What entries.py wrote of the whole run, and of each question that the page holds.
const run = JSON.parse($("run").textContent);
const entries = Array.from(document.querySelectorAll("script.entry"), (element) => {
  element.remove();
  const entry = JSON.parse(element.textContent);
  return { ...entry, answers: new Map(entry.answers), own: null };
});
const byKey = new Map(entries.map((entry) => [entry.key, entry]));
const byId = new Map(entries.map((entry) => [entry.id, entry]));

// An answer without its LaTeX, if the run knows it.
const readable = (entry, answer) => entry.answers.get(answer) ?? answer;

// The open question's entry, and what `unpack` gave for it.
let current = null;
let opened = null;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

// A question's `page`, its label `buttons`, and its `record` in the input form.
async function unpack(entry) {
  const bytes = Uint8Array.from(atob(entry.packed), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

function tell(...parts) {
  $("message").firstElementChild.replaceChildren(...parts);
  $("message").hidden = false;
}
