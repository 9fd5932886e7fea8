// Text search that ignores case, accents, character width and the style of quotation marks.
const EQUIVALENTS = { ß: "ss", ς: "σ", ø: "o", ł: "l", đ: "d", ı: "i", æ: "ae", œ: "oe", "‘": "'", "’": "'", "“": '"', "”": '"' };
const EQUIVALENT = new RegExp(`[${Object.keys(EQUIVALENTS).join("")}]`, "g");
// Marks that writers omit: Latin, Greek and Cyrillic accents, and Hebrew and Arabic vowel points.
const OPTIONAL_MARK = /[\u0300-\u036f\u0591-\u05bd\u064b-\u065f]/g;
const ROW_REFERENCE = /(?:^|\s)(?:row\s*#?|#)(\d+)[,.:]?(?=\s|$)/;

const normalizeText = (text) =>
  text.normalize("NFKD").toLowerCase().replace(OPTIONAL_MARK, "").replace(EQUIVALENT, (letter) => EQUIVALENTS[letter]);

// "row 319 refund" has the reference "row 319" and the word "refund".
const parseQuery = (text) => {
  const normalized = normalizeText(text);
  const [reference, rowNumber] = normalized.match(ROW_REFERENCE) ?? [];
  const words = normalized.replace(ROW_REFERENCE, " ").split(/\s+/).filter(Boolean);
  return { words, rowNumber, reference: reference && new RegExp(`${escapePattern(reference.trim())}(?!\\d)`) };
};

const escapePattern = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

const getSearchText = (row) => {
  const responseTexts = row.responses.flatMap((response) => (response ? [response.text, response.feedback, response.dimensions, ...(response.steps ?? []).flat()] : []));
  return (row.searchText ??= normalizeText([row.input, row.target, ...responseTexts].join("\n")));
};

// A row reference matches the row with that number, and any row whose text contains the reference.
const matchesQuery = (row, { words, rowNumber, reference }) =>
  (!reference || row.number === Number(rowNumber) || reference.test(getSearchText(row)))
  && words.every((word) => word === String(row.number) || getSearchText(row).includes(word));

// The start and end offsets in `text` of each occurrence of one of `words`.
const findMatches = (text, words) => {
  if (!words.length) return [];
  const offsets = []; // for each code unit of the normalized text, the offset of its source character
  let normalized = "";
  for (const { 0: character, index } of text.matchAll(/./gsu)) {
    normalized += normalizeText(character);
    while (offsets.length < normalized.length) offsets.push(index);
  }
  const pattern = new RegExp(words.map(escapePattern).join("|"), "g");
  return [...normalized.matchAll(pattern)].map(({ 0: word, index }) => [offsets[index], offsets[index + word.length] ?? text.length]);
};
