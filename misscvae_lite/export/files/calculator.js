// The calculator's results, and its response to each entry. Whatever comes from the model is set as text, never as markup.

const model = readModel(JSON.parse(document.getElementById("model").textContent));
const byId = (id) => document.getElementById(id);
const figure = (x, digits = 3) => Number(x.toPrecision(digits)).toLocaleString("en-GB", { maximumFractionDigits: 9 });
const labelOf = (name) => model.columns.find((column) => column.column === name).label;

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

model.columns.forEach((column, j) => addField(column, `field-${j}`));
byId("whom").hidden = !byId("rules").children.length;
byId("time").append(...model.about.times.split(" ").map((time) => make("option", { value: time }, timeInWords(Number(time)))));
byId("time").selectedIndex = byId("time").length - 1;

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
  const described = ({ column, tested }) => {
    const value = values.get(column), { input, column: { unit } } = fields.get(column);
    if (tested || isMissing(value)) return `${labelOf(column)} ${isMissing(value) ? "not being" : "being"} recorded`;
    const chosen = input.value ? input.selectedOptions?.[0].text ?? tidy(input.value) : figure(value, 4);
    return `${labelOf(column)}: ${chosen}${unit && input.tagName === "INPUT" ? ` ${unit}` : ""}`;
  };
  const largest = parts.slice().sort((a, b) => Math.abs(b.part) - Math.abs(a.part)).filter(({ part }) => Math.abs(part) >= 0.0005).slice(0, 8);
  const rest = sum(parts.map(({ part }) => part)) - sum(largest.map(({ part }) => part));
  const rows = [...largest.slice().sort((a, b) => b.part - a.part).map((each) => [described(each), each.part]), ["Everything else", rest]];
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

// What a risk takes for granted, where a history that decides who gets one was left blank.
function assumedHistories() {
  const columnsWith = (kind) => model.eligibility.filter(({ rule }) => rule === kind).map(({ column }) => column);
  const answer = (name) => fields.get(name).input.value, named = (names) => names.map(labelOf).join("; ");
  const blank = columnsWith("without").filter((name) => !answer(name)), required = columnsWith("requires");
  const needed = model.eligibility.find(({ rule }) => rule === "requires")?.from ?? 0;
  const shown = required.filter((name) => model.about.yes_words.split(" ").includes(key(answer(name))));
  const assumed = [];
  if (blank.length) assumed.push(`no history of: ${named(blank)}`);
  if (shown.length < needed) assumed.push(`a history of at least ${needed} of: ${named(required)}`);
  return assumed.map((history) => `This risk holds only for someone with ${history}.`);
}

function show() {
  const cleaned = clean(model, new Map([...fields].map(([name, { input }]) => [name, input.value])));
  const refused = [], needed = [], marks = [];
  const reasons = new Set(cleaned.broken.filter(({ rule }) => rule === "requires").map((rule) => rule.reason));
  for (const [name, field] of fields) {
    const verdict = verdictOn(field, cleaned);
    field.message.textContent = verdict.refusal ?? verdict.caution ?? verdict.mark ?? "";
    field.input.setAttribute("aria-invalid", Boolean(verdict.refusal));
    if (field.column.formula) field.input.placeholder = isMissing(cleaned.values.get(name)) ? "" : figure(cleaned.values.get(name));
    if (verdict.excludes) reasons.add(verdict.refusal);
    else if (verdict.refusal || verdict.needed) (verdict.refusal ? refused : needed).push(field.column.label);
    if (verdict.mark) marks.push(`${field.column.label}: ${verdict.mark}`);
  }
  const isEmpty = [...fields.values()].every(({ input }) => !input.value.trim());
  byId("details").hidden = isEmpty || reasons.size + refused.length + needed.length > 0;
  delete byId("result").dataset.risk;
  if (byId("details").hidden) {
    const waiting = needed.length ? `For a risk, enter: ${needed.join(", ")}.` : "Enter what is known to see a risk.";
    byId("result").textContent = [...reasons].join(" ") || (refused.length ? `No risk can be given. Check: ${refused.join("; ")}.` : waiting);
    return;
  }
  const time = Number(byId("time").value), record = encode(model, cleaned.values);
  const [risk, lower, upper] = drawCurve(record, time), people = Math.round(100 * risk);
  byId("result").dataset.risk = risk;
  byId("result").replaceChildren(`The risk of ${model.about.outcome} within ${timeInWords(time)} is `,
    make("strong", {}, percent(risk)), ` (95% interval ${percent(lower)} to ${percent(upper)}).`);
  byId("frequency").textContent = `Of 100 people with this record, ${people ? `about ${Math.min(people, 99)}${people > 99 ? " or more" : ""}` : "fewer than 1"} would be expected to have it.`;
  const always = [...cleaned.remarks].filter(([name, own]) => own.includes("newly_missing") && !isUnused(fields.get(name).column)).map(([name]) => labelOf(name));
  byId("always").textContent = always.length ? `These were known for nearly everyone in the study, so without them the risk may be far off: ${always.join("; ")}.` : "";
  byId("marks").replaceChildren(...[...marks, ...assumedHistories()].map((mark) => make("p", { class: "notice" }, mark)));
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
