// The calculator's form: a field for each column, in the words of the model's description.

const LONGEST_MENU = 21;  // values
const NONE_OF_THESE = "(none of these)";
const fields = new Map();
const rulesOf = (name) => model.eligibility.filter((rule) => rule.column === name);
const isHistory = (column) => rulesOf(column.column).some(({ rule }) => rule === "without" || rule === "requires");
// A predictor that had one value in everyone, or in nobody, once its small groups were pooled.
const isUnused = (column) => column.predictor && column.kind === "constant" && [0, 1].includes(column.recorded);
const isAlwaysNoOrYes = (column) => isUnused(column) && ["0", "1"].includes(labelsOf(model, column.column, "level").join());
const inWords = (items, last) => [items.slice(0, -1).join(", "), items.at(-1)].filter(Boolean).join(` ${last} `);

function nameOf(column, label) {
  const { name } = model.labels.find((row) => row.column === column.column && row.label === label && row.name) ?? {};
  const isYesOrNo = isHistory(column) || isAlwaysNoOrYes(column) || (column.kind === "flag" && labelsOf(model, column.column, "level").join() === "0,1");
  return name ?? (isYesOrNo ? { 0: "No", 1: "Yes" }[label] : null) ?? label;
}

// A scale's values, if its description says that it has no others. Otherwise it may be a count.
function closedScale(column) {
  const [steps, named] = ["step", "named"].map((role) => labelsOf(model, column.column, role).map(Number));
  if (!steps.length) return [];
  const { lowest, highest } = column;
  const isWhole = column.step === 1 && [lowest, highest, ...steps].every(Number.isInteger);
  if (isWhole && highest - lowest < LONGEST_MENU) return Array.from({ length: highest - lowest + 1 }, (_, k) => String(lowest + k));
  const hasNamedEnds = named.includes(steps[0]) && [0, column.step].some((further) => named.includes(steps.at(-1) + further));
  return hasNamedEnds ? [...new Set([...steps, ...named])].filter(Number.isFinite).sort((a, b) => a - b).map(String) : [];
}

// The values of a menu. There are none for a column that is typed.
function choicesFor(column) {
  const own = (role) => labelsOf(model, column.column, role);
  if (column.kind === "number") return closedScale(column);
  if (own("eligible").length) return [...own("eligible"), NONE_OF_THESE];
  const known = [...new Set([...own("level"), ...own("formula"), ...own("named")])];
  for (const words of isHistory(column) || isAlwaysNoOrYes(column) ? [model.about.no_words, model.about.yes_words] : []) {
    if (!known.some((label) => words.split(" ").includes(key(label)))) known.push(words.split(" ")[0]);
  }
  known.sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
  return known.length && column.kind === "category" ? [...known, NONE_OF_THESE] : known;
}

// Two ends, each to about a hundredth of the distance between them.
function span(low, high) {
  const step = 10 ** Math.floor(Math.log10((high - low || Math.abs(high)) / 10));
  return [low, high].map((end) => figure(Math.abs(end) < 10 * step ? Number(end.toPrecision(2)) : Math.round(end / step) * step, 12)).join(" to ");
}

function hintsFor(column, isMenu) {
  const name = column.column, hints = [column.help], steps = labelsOf(model, name, "step");
  const range = rulesOf(name).find(({ rule }) => rule === "range");
  const reads = (of) => [...new Set(model.formulas.filter((step) => step.column === of && step.of !== null).map((step) => step.of))];
  const gives = model.columns.filter((other) => reads(other.column).includes(name)).map((other) => `“${other.label}”`);
  if (column.formula) hints.push(`Worked out from ${inWords(reads(name).map((of) => `“${labelOf(of)}”`), "and")}.`);
  if (gives.length && !column.predictor) hints.push(`Used to work out ${inWords(gives, "and")}.`);
  if (isUnused(column) && !gives.length) hints.push("Too few people in the study differed in this for the model to learn from it, so the risk does not allow for it.");
  if (isMenu) return hints;
  hints.push(...labelsOf(model, name, "named").filter((label) => nameOf(column, label) !== label).map((label) => `${label} means “${nameOf(column, label)}”.`));
  if (range) hints.push(`It must be from ${range.from} to ${range.to}.`);
  else if (steps.length && steps.length < LONGEST_MENU / 2) hints.push(`In the study, most had ${inWords(steps, "or")}.`);
  else if (column.low !== null) hints.push(`In the study, most had ${span(column.zeros ? Math.min(column.low, 0) : column.low, column.high)}.`);
  else if (column.lowest !== null) hints.push(`It must be from ${column.lowest} to ${column.highest}.`);
  return hints;
}

function addField(column, id) {
  const choices = choicesFor(column), steps = choices.length ? [] : labelsOf(model, column.column, "step");
  const shared = { id, "data-column": column.column, "aria-describedby": `${id}-hint ${id}-message` };
  const option = (value) => make("option", { value }, value === NONE_OF_THESE ? "None of these" : nameOf(column, value));
  const keypad = column.numeric && (column.lowest ?? column.low ?? -1) >= 0 ? "decimal" : "text";
  const input = choices.length
    ? make("select", shared, make("option", { value: "" }, "Not known"), ...choices.map(option))
    : make("input", { ...shared, inputmode: keypad, autocomplete: "off" });
  const message = make("p", { id: `${id}-message`, class: "message" });
  const hints = hintsFor(column, choices.length > 0).filter(Boolean).map((hint) => hint.replace(/([^.?!])$/, "$1."));
  const below = make("div", {}, message, make("p", { id: `${id}-hint`, class: "hint" }, ...hints.map((hint) => make("span", {}, `${hint} `))));
  if (steps.length) {
    input.setAttribute("list", `${id}-steps`);
    below.append(make("datalist", { id: `${id}-steps` }, ...steps.map(option)));
  }
  const isOnlyARule = !column.predictor && rulesOf(column.column).length && !model.formulas.some((step) => step.of === column.column);
  byId(isOnlyARule ? "rules" : "fields").append(make("div", { class: "field" }, make("label", { for: id }, column.title), input, below));
  fields.set(column.column, { column, input, message });
}

// Why an entry cannot be used, or else any caution about it. A mark is also shown beside the risk.
function verdictOn({ column, input }, { values, remarks, broken }) {
  const name = column.column, has = (remark) => remarks.get(name).includes(remark), typed = input.value.trim();
  const rule = broken.find((rule) => rule.column === name), value = values.get(name);
  if (typed && column.numeric && !/^[-+]?(\d+\.?\d*|\.\d+)$/.test(tidy(typed))) return { refusal: "Enter a number, such as 7.5, or leave it blank." };
  if (rule?.whom && !typed) return { caution: "This is needed.", needed: true };
  if (rule && rule.rule !== "requires") return { refusal: rule.reason, excludes: true };
  if (has("contradicts")) return { refusal: "This does not agree with the entries that it is worked out from. Correct them, or leave it blank." };
  const range = column.lowest === null ? "" : ` It must be from ${column.lowest} to ${column.highest}.`;
  if (has("converted")) return { refusal: `That is not possible in this unit.${range} Did you mean ${figure(value)}?` };
  if (has("implausible")) return { refusal: `That is not a value that the model can take.${range} Check it and its unit.` };
  if (has("outside") || has("extreme")) {
    const counted = countedAs(model, name, value), isHeld = Math.abs(counted - value) > 1e-9 * Math.abs(column.trained_to);
    const digits = 3 + Math.max(0, Math.ceil(Math.log10(Math.abs(counted) / (column.trained_to - column.trained_from))));
    const where = `${typed ? tidy(typed) : figure(value, digits)} is ${has("extreme") ? "far " : ""}${value < column.trained_from ? "below" : "above"} the study's range`;
    const effect = isHeld ? `so it is counted as ${figure(counted, Math.min(digits, 15))}` : "and is counted as it stands, so the risk is less sure";
    return { mark: `${where}, ${effect}.${has("extreme") ? " Check it and its unit." : ""}` };
  }
  if (has("off_scale")) return { mark: `${figure(value, 6)} lies between the values that people in the study had, so the risk is less sure.` };
  if (has("unseen") && column.kind === "category") return { mark: "The model does not know this level, and takes the average of the others." };
  if (has("unseen")) return { mark: "Too few in the study had this for the model to learn its effect, so the risk does not allow for it." };
  return {};
}
