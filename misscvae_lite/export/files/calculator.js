// The calculator's form and results. Whatever comes from the model is set as text, never as markup.

const model = readModel(JSON.parse(document.getElementById("model").textContent));
const byId = (id) => document.getElementById(id);
const figure = (x, digits = 3) => Number(x.toPrecision(digits)).toLocaleString("en-GB", { maximumFractionDigits: 9 });
const labelOf = (name) => model.columns.find((column) => column.column === name).label;
const fields = new Map();

function make(tag, attributes = {}, ...children) {
  const isDrawn = ["svg", "g", "path", "circle", "line", "text"].includes(tag);
  const element = isDrawn ? document.createElementNS(byId("people").namespaceURI, tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function percent(risk) {
  if (risk < 0.001 || risk > 0.99) return risk < 0.5 ? "under 0.1%" : "over 99%";
  return `${(100 * risk).toFixed(risk < 0.0995 ? 1 : 0)}%`;
}

function timeInWords(time) {
  const unit = model.about.time_unit, perYear = { days: 365.25, weeks: 52.18, months: 12 }[unit];
  const counted = (n, unit) => `${figure(n, 4)} ${n === 1 ? unit.slice(0, -1) : unit}`;
  const years = Math.round(time / perYear);
  if (years && Math.abs(time / perYear - years) < 0.005) return counted(years, "years");
  return unit ? counted(time, unit) : `${figure(time, 4)} units of follow-up time`;
}

// The form

function choicesFor(column) {
  const [eligible, levels, read] = ["eligible", "level", "formula"].map((role) => labelsOf(model, column.column, role));
  if (column.kind === "number") return null;
  const known = [...new Set([...levels, ...read])];
  const choices = (eligible.length ? eligible : known).map((label) => [label, label]);
  if (column.kind === "flag" && known.join() === "0,1") return [["0", "No (0)"], ["1", "Yes (1)"]];
  const mayBeOther = eligible.length || column.kind === "category";
  return choices.length ? choices.concat(mayBeOther ? [["(none of these)", "None of these"]] : []) : null;
}

function hintFor(column) {
  if (column.formula) {
    const reads = model.formulas.filter((step) => step.column === column.column && step.of !== null);
    return `Worked out from: ${[...new Set(reads.map((step) => labelOf(step.of)))].join(", ")}.`;
  }
  const rule = model.eligibility.find((rule) => rule.column === column.column && rule.from !== null);
  if (rule) return `From ${rule.from} to ${rule.to}.`;
  return column.low === null || column.zeros > 0.05 ? "" : `Usually ${figure(column.low, 2)} to ${figure(column.high, 2)}.`;
}

model.columns.forEach((column, j) => {
  const choices = choicesFor(column), id = `field-${j}`;
  const shared = { id, "data-column": column.column, "aria-describedby": `${id}-hint ${id}-message` };
  const options = choices && [["", "Not known"], ...choices].map(([value, text]) => make("option", { value }, text));
  const keypad = column.numeric && (column.lowest ?? column.low ?? -1) >= 0 ? "decimal" : "text";
  const input = options ? make("select", shared, ...options) : make("input", { ...shared, inputmode: keypad, autocomplete: "off" });
  const label = make("label", { for: id }, column.label + (column.unit ? ` (${column.unit})` : ""));
  const message = make("p", { id: `${id}-message`, class: "message" });
  const hint = make("p", { id: `${id}-hint`, class: "hint" }, hintFor(column));
  byId("fields").append(make("div", { class: "field" }, label, input, make("div", {}, hint, message)));
  fields.set(column.column, { column, input, message });
});
byId("time").append(...model.about.times.split(" ").map((time) => make("option", { value: time }, timeInWords(Number(time)))));
byId("time").selectedIndex = byId("time").length - 1;

// Why an entry cannot be used, or else any caution about it.
function verdictOn({ column, input }, { values, remarks, broken }) {
  const name = column.column, has = (remark) => remarks.get(name).includes(remark), typed = input.value.trim();
  const rule = broken.find((rule) => rule.column === name);
  if (typed && column.numeric && !/^[-+]?(\d+\.?\d*|\.\d+)$/.test(tidy(typed))) return { refusal: "Enter a number, such as 7.5, or leave it blank." };
  if (rule) return typed ? { refusal: `This model is only for people with ${rule.whom}.` } : { caution: "This is needed.", needed: true };
  if (has("contradicts")) return { refusal: "This does not agree with the entries that it is worked out from. Correct them, or leave it blank." };
  const range = column.lowest === null ? "" : ` It must be from ${column.lowest} to ${column.highest}.`;
  if (has("converted")) return { refusal: `That is not possible in this unit.${range} Did you mean ${figure(values.get(name))}?` };
  if (has("implausible") || (has("extreme") && !range)) return { refusal: `That is not a value that the model can take.${range} Check it and its unit.` };
  if (has("outside") || has("extreme")) return { caution: "Few people in the study had such a value, so the risk is less sure." };
  if (has("unseen")) return { caution: "The model does not know this level, and takes the average of the others." };
  return {};
}

// The results

function drawPeople(risk) {
  const circles = [...Array(100).keys()].map((k) =>
    make("circle", { cx: 10 + 20 * (k % 20), cy: 10 + 20 * Math.floor(k / 20), r: 7.5, class: k < Math.round(100 * risk) ? "has" : "" }));
  byId("people").replaceChildren(...circles);
  byId("people").setAttribute("aria-label", `100 people, of whom ${Math.round(100 * risk)} are filled in.`);
}

function drawCurve(record, last) {
  const times = [...Array(41).keys()].map((k) => (last * k) / 40);
  const risks = risksOf(model, record, times), limits = intervalOf(model, record, times);
  const niceStep = (span) => [1, 2, 5, 10].map((m) => m * 10 ** Math.floor(Math.log10(span / 5))).find((step) => span / step <= 5.001);
  const highest = Math.max(1, 100 * limits.at(-1)[1]), step = niceStep(highest), top = step * Math.ceil(highest / step);
  const inYears = /year/.test(timeInWords(last)) && last / parseFloat(timeInWords(last)) > 1.5 && parseFloat(timeInWords(last)) > 1;
  const span = inYears ? parseFloat(timeInWords(last)) : last;
  const x = (share) => 52 + 330 * share, y = (per100) => 180 - (168 * per100) / top;
  const points = (values) => values.map((risk, k) => `${x(k / 40)},${y(100 * risk)}`);
  const ticks = (step, end) => [...Array(Math.floor(end / step + 1e-6) + 1).keys()].map((k) => k * step);
  const band = [...points(limits.map((pair) => pair[0])), ...points(limits.map((pair) => pair[1])).reverse()];
  byId("curve").replaceChildren(
    ...ticks(step, top).map((tick) => make("g", {}, make("line", { x1: x(0), x2: x(1), y1: y(tick), y2: y(tick) }),
      make("text", { x: 46, y: y(tick) + 4, "text-anchor": "end" }, figure(tick)))),
    ...ticks(niceStep(span), span).map((tick) => make("text", { x: x(tick / span), y: 198, "text-anchor": "middle" }, figure(tick))),
    make("path", { class: "band", d: `M${band.join("L")}Z` }),
    make("path", { class: "risk", d: `M${points(risks).join("L")}` }),
    make("text", { x: x(0.5), y: 218, "text-anchor": "middle" }, `Time${model.about.time_unit ? ` (${inYears ? "years" : model.about.time_unit})` : ""}`),
    make("text", { transform: "translate(14 96) rotate(-90)", "text-anchor": "middle" }, "Risk (%)"));
  byId("curve").setAttribute("aria-label", `The risk is ${percent(risks[20])} half way, and ${percent(risks[40])} at the end.`);
  return [risks.at(-1), ...limits.at(-1)];
}

function listParts(record, values, time) {
  const { average, parts } = explain(model, record, time);
  const points = (part) => `${part < 0 ? "−" : "+"}${Math.abs(100 * part).toFixed(1)}`;
  const inWords = ({ column, tested }) => {
    const value = values.get(column), { input } = fields.get(column);
    if (tested || isMissing(value)) return `${labelOf(column)} ${isMissing(value) ? "not being" : "being"} recorded`;
    return `${labelOf(column)}: ${input.selectedOptions?.[0].text ?? (typeof value === "number" ? figure(value, 4) : value)}`;
  };
  const largest = parts.slice().sort((a, b) => Math.abs(b.part) - Math.abs(a.part)).filter(({ part }) => Math.abs(part) >= 0.0005).slice(0, 8);
  const rest = sum(parts.map(({ part }) => part)) - sum(largest.map(({ part }) => part));
  const rows = [...largest.slice().sort((a, b) => b.part - a.part).map((each) => [inWords(each), each.part]), ["Everything else", rest]];
  const widest = Math.max(...rows.map(([, part]) => Math.abs(part)), 1e-9);
  byId("average").textContent = `An average patient, with a usual pattern of tests, has a risk of ${percent(average)}. These raise or lower it, in percentage points.`;
  byId("parts").replaceChildren(...rows.map(([words, part]) => {
    const bar = make("span", { class: part > 0 ? "up" : "down" });
    bar.style.width = `${(50 * Math.abs(part)) / widest}%`;
    return make("tr", {}, make("th", { scope: "row" }, words), make("td", {}, points(part)), make("td", { class: "bar", "aria-hidden": true }, bar));
  }));
  const blank = parts.filter((each) => each.tested && isMissing(values.get(each.column)));
  const lean = sum(blank.map(({ part }) => part));
  byId("lean").textContent = blank.length
    ? `Leaving ${blank.length} ${blank.length > 1 ? "entries" : "entry"} blank ${lean < 0 ? "lowers" : "raises"} this risk by ${Math.abs(100 * lean).toFixed(1)} points. ` +
      "The model takes a blank to mean that nobody saw a need to record it, as in the records that it learned from. If a result exists, enter it."
    : "Nothing that can be missing was left blank, so this risk does not lean on tests not having been done.";
}

function show() {
  const cleaned = clean(model, new Map([...fields].map(([name, { input }]) => [name, input.value])));
  const refused = [], needed = [];
  for (const [name, field] of fields) {
    const verdict = verdictOn(field, cleaned);
    field.message.textContent = verdict.refusal ?? verdict.caution ?? "";
    field.input.setAttribute("aria-invalid", Boolean(verdict.refusal));
    if (field.column.formula) field.input.placeholder = isMissing(cleaned.values.get(name)) ? "" : figure(cleaned.values.get(name));
    if (verdict.refusal || verdict.needed) (verdict.refusal ? refused : needed).push(field.column.label);
  }
  const isEmpty = [...fields.values()].every(({ input }) => !input.value.trim());
  byId("details").hidden = isEmpty || refused.length + needed.length > 0;
  delete byId("result").dataset.risk;
  if (byId("details").hidden) {
    const waiting = needed.length ? `For a risk, enter: ${needed.join(", ")}.` : "Enter what is known to see a risk.";
    byId("result").textContent = refused.length ? `No risk can be given. Check: ${refused.join(", ")}.` : waiting;
    return;
  }
  const time = Number(byId("time").value), record = encode(model, cleaned.values);
  const [risk, lower, upper] = drawCurve(record, time), people = Math.round(100 * risk);
  byId("result").dataset.risk = risk;
  byId("result").replaceChildren(`The risk of ${model.about.outcome} within ${timeInWords(time)} is `,
    make("strong", {}, percent(risk)), ` (95% interval ${percent(lower)} to ${percent(upper)}).`);
  byId("frequency").textContent = `Of 100 people with this record, ${people ? `about ${Math.min(people, 99)}${people > 99 ? " or more" : ""}` : "fewer than 1"} would be expected to have it.`;
  const always = [...cleaned.remarks].filter(([, own]) => own.includes("newly_missing")).map(([name]) => labelOf(name));
  byId("always").textContent = always.length ? `These were known for everyone in the study, so without them the risk may be far off: ${always.join(", ")}.` : "";
  drawPeople(risk);
  listParts(record, cleaned.values, time);
}

// A half-typed number is often impossible, so wait for a pause. No stale risk stays meanwhile.
let pause;
byId("form").addEventListener("input", (event) => {
  if (event.target.tagName === "SELECT") return refresh();
  byId("results").classList.add("stale");
  clearTimeout(pause);
  pause = setTimeout(refresh, 400);
});
function refresh() {
  clearTimeout(pause);
  show();
  byId("results").classList.remove("stale");
}
byId("form").addEventListener("reset", () => setTimeout(() => { byId("time").selectedIndex = byId("time").length - 1; refresh(); }));
byId("form").addEventListener("submit", (event) => {
  event.preventDefault();
  refresh();
  (document.querySelector("[aria-invalid=true]") ?? byId("results")).focus();
});
addEventListener("beforeprint", refresh);
show();
