// Checking a typed or loaded label. A test holds these rules to those of `credax fit`.

const MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)";
const DECIMAL_COMMAS = [
  /\d+,\d{1,2}|\d{1,3},\d{4,}/, // 12,50 or 3,1416
  /(0|\d{4,}),\d{3}/, // 0,125
  /[1-9]\d{0,2}([\s.'’]\d{3})+,\d+/, // 1.234,56
  /[1-9]\d{0,2}(\.\d{3}){2,}/, // 1.234.567
].map(({ source }) => source);
const FORMULA_GOES_ON = /[\d\/\\+*^]|[.,]-?\d|[-,] ?[\d\\]|[a-z]\b/.source;
const DOUBTS = [
  {
    pattern: /^(#n\/a|#[a-z\/0]+[!?]|n\/a|nan|null|[-–—?.]+)$/i,
    why: "is not an answer; use Can't tell",
  },
  {
    pattern: RegExp(`^(\\d{1,2}-${MONTH}|${MONTH}-\\d{2})$`),
    why: "looks like a number that a spreadsheet turned into a date",
  },
  {
    pattern: /^(\(\$?(\d{1,3}(,\d{3})+|\d+)(\.\d+)?\)|[\d.,]+-)$/,
    why: "may be negative or not; write it like -3, 3 or (1, 200)",
    isFineAsMaths: true,
  },
  {
    pattern: RegExp(`^[-+−$€£ ]*(${DECIMAL_COMMAS.join("|")})(?!${FORMULA_GOES_ON})`),
    why: "may hold a decimal comma; write it like 1234.5, or put a space after the comma",
    isFineAsMaths: true,
  },
];
// As in "-$1,200.50" and "75%".
const NUMBER = /^([-+−]?)[$€£]?\s?(\d{1,3}(?:,\d{3})+|\d*)(?:\.(\d*))?\s?%?$/;
const FRACTION = /^(-?\d+)\s?\/\s?(\d+)$|^\\d?frac\{(-?\d+)\}\{(\d+)\}$/;

// Gives { label } in the spelling of an option or of a reply's answer, or else { problem }.
function readLabel(typed, { record, answers }) {
  const text = typed.normalize("NFC").trim();
  const refused = (why) => ({ problem: `“${text.slice(0, 60)}” ${why}.` });
  if (record.choices) {
    const letter = optionLetter(text, record.choices);
    return letter ? { label: letter } : refused("is not one of the options");
  }
  if (["literal", "exact"].includes(record.kind) || answers.includes(text)) return { label: text };
  const isMaths = record.kind === "maths";
  const doubt = DOUBTS.find((each) => each.pattern.test(text) && !(isMaths && each.isFineAsMaths));
  if (doubt) return refused(doubt.why);
  const label = plainNumber(text) ?? text;
  return { label: answers.find((answer) => sameSpelling(answer, label)) ?? label };
}

function optionLetter(text, choices) {
  const letters = choices.map((_, index) => String.fromCharCode(65 + index));
  const letter = text.match(/^(?:option |choice )?[(\[]?([a-z])[)\].:]{0,2}$/i)?.[1].toUpperCase();
  if (letters.includes(letter)) return letter;
  const named = letters.filter((_, index) => choices[index].toLowerCase() === text.toLowerCase());
  return named.length === 1 ? named[0] : null;
}

// Worked on as text, since a float would round a long number.
function plainNumber(text) {
  const [, sign, whole = "", decimals = ""] = text.match(NUMBER) ?? [];
  if (!whole && !decimals) return null;
  const digits = whole.replaceAll(",", "").replace(/^0+/, "") || "0";
  const number = `${digits}.${decimals}`.replace(/\.?0*$/, "");
  return sign && sign !== "+" && number !== "0" ? `-${number}` : number;
}

// The same words in another case, or the same small fraction. The fit knows many more spellings.
function sameSpelling(answer, label) {
  const value = (text) => {
    const parts = text.match(FRACTION)?.slice(1).filter(Boolean);
    return parts ? parts[0] / parts[1] : /^-?[\d.]+$/.test(text) ? Number(text) : NaN;
  };
  if (answer.length + label.length < 24 && value(answer) === value(label)) return true;
  return /^[\p{L} ]{3,}$/u.test(label) && answer.toLowerCase() === label.toLowerCase();
}
