// One patient's risks from an exported model. README.md explains each step, under the same numbers.
// This script is the same for every model. A missing value is NaN for a number, and null for a label.

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const dot = (a, b) => sum(a.map((x, i) => x * b[i]));
const clamp = (x, low, high) => Math.min(Math.max(x, low ?? -Infinity), high ?? Infinity);
const isMissing = (x) => x === null || Number.isNaN(x);
const logLog = (risk) => Math.log(-Math.log1p(-clamp(risk, 1e-12, 1 - 1e-12)));
const fromLogLog = (score) => -Math.expm1(-Math.exp(score));

function readModel(tables) {
  const model = {};
  for (const [name, { columns, rows }] of Object.entries(tables)) {
    const asRecord = (row) => Object.fromEntries(columns.map((column, j) => [column, row[j]]));
    model[name] = rows.map(columns[0] === "row" ? (row) => row.slice(1) : asRecord);
  }
  model.about = Object.fromEntries(model.about.map((row) => [row.key, row.value]));
  return model;
}

// 1. Clean the record

const labelsOf = (model, name, role) =>
  model.labels.filter((row) => row.column === name && row.role === role).map((row) => row.label);

function tidy(value) {
  const text = String(value).normalize("NFC").trim().replace(/\s+/g, " ");
  if (/^(true|false)$/i.test(text)) return /^t/i.test(text) ? "1" : "0";
  return text.replace(/^(-?\d+),(\d\d?)$/, "$1.$2").replace(/^(-?\d+)\.0+$/, "$1");
}

function key(value) {
  const text = tidy(value).normalize("NFKC").toLowerCase().replace(/^(-?)0+(\d+)$/, "$1$2");
  return /^-?\d+\.\d+$/.test(text) ? text.replace(/0+$/, "") : text.replace(/(.)\.+$/, "$1");
}

// A value's place among the levels, or -1: as it is spelled, or else whatever its case.
function place(value, levels) {
  if (isMissing(value)) return -1;
  const alike = levels.filter((level) => key(level) === key(value));
  return levels.indexOf(alike.length === 1 ? alike[0] : tidy(value));
}

function read(model, column, cell) {
  const isCode = (code) => key(code) === key(cell);
  const blank = isMissing(cell ?? null) || tidy(cell) === "";
  if (blank || labelsOf(model, column.column, "missing").some(isCode)) return column.numeric ? NaN : null;
  return column.numeric ? Number(tidy(cell)) : tidy(cell);
}

function withinRange(model, column, x) {
  const inside = (x) => x >= column.lowest && x <= column.highest;
  if (column.lowest === null || inside(x)) return x;
  const ways = model.conversions.filter((way) => way.column === column.column);
  const readings = ways.map((way) => Number((x * way.scale + way.shift).toFixed(9))).filter(inside);
  return readings.length === 1 ? readings[0] : NaN;
}

// What is remarked on in one value, as keys of about.csv.
function remarksOn(model, column, written, x) {
  if (isMissing(written)) return column.recorded === 1 ? ["newly_missing"] : [];
  const levels = labelsOf(model, column.column, "level");
  const isFurtherStep = Number.isInteger(x) && x >= 0 && x <= model.about.limit_highest_count && (x < column.trained_from || x > column.trained_to);
  if (column.kind === "flag" && isFurtherStep) return ["outside"];
  if (levels.length) return !isMissing(x) && place(x, levels) < 0 ? ["unseen"] : [];
  if (column.kind !== "number") return [];
  const isFar = (below, above) => below !== null && (x < below || x > above) && !(x === 0 && column.zeros);
  const isVouched = labelsOf(model, column.column, "true").map(Number).includes(x);
  const isCode = isFar(column.far_below, column.far_above) && !isVouched && model.about.codes.split(" ").map(Number).includes(x);
  const isOutside = column.trained_from !== null && (x < column.trained_from || x > column.trained_to) && !isVouched;
  const steps = labelsOf(model, column.column, "step").map(Number);
  const isBetween = steps.length && !steps.includes(x) && ((x - steps[0]) / column.step).toFixed(6) % 1;
  const remarks = [];
  if (!isCode && isOutside) remarks.push(isFar(column.extreme_below, column.extreme_above) ? "extreme" : "outside");
  else if (!isCode && isBetween) remarks.push("off_scale");
  if (isMissing(x) || isCode) remarks.push("implausible");
  if (!isMissing(x) && x !== written) remarks.push("converted");
  return remarks;
}

const OPERATIONS = {
  add: (a, b) => a + b, subtract: (a, b) => a - b, multiply: (a, b) => a * b, divide: (a, b) => a / b,
  power: Math.pow, less: (a, b) => a < b, at_most: (a, b) => a <= b, more: (a, b) => a > b,
  at_least: (a, b) => a >= b, equal: (a, b) => a === b, unequal: (a, b) => a !== b,
  and: (a, b) => Boolean(a && b), or: (a, b) => Boolean(a || b), min: Math.min, max: Math.max,
  negate: (a) => -a, not: (a) => !a, abs: Math.abs, exp: Math.exp, log: Math.log, log10: Math.log10,
  sqrt: Math.sqrt, coalesce: (a, b) => (isMissing(a) ? b : a),
  ifelse: (test, yes, no) => (isMissing(test) ? NaN : test ? yes : no),
};

function workOut(model, name, values) {
  const stack = [];
  let lacking = false;
  for (const step of model.formulas.filter((step) => step.column === name)) {
    let result = step.number;
    if (step.of !== null) {
      const value = values.get(step.of), levels = labelsOf(model, step.of, "formula");
      if (step.operation === "column") result = Number(value ?? NaN);
      else result = place(value, levels) < 0 ? NaN : Number(place(value, levels) === place(step.label, levels));
      lacking ||= isMissing(result);
    } else if (step.operation !== "number") {
      const operation = OPERATIONS[step.operation], taken = stack.splice(-operation.length);
      const strict = !["ifelse", "coalesce"].includes(step.operation);
      result = Number(operation(...taken));
      if (strict && (taken.some(isMissing) || !Number.isFinite(result))) result = NaN;
    }
    stack.push(result);
  }
  return { value: stack[0], lacking };
}

// A history that is blank excludes nobody.
function brokenRules(model, given) {
  const says = (name, words) => !isMissing(given.get(name)) && words.split(" ").includes(key(given.get(name)));
  const possible = model.eligibility.filter(({ rule, column }) => rule === "requires" && !says(column, model.about.no_words));
  return model.eligibility.filter(({ rule, column, from, to }) => {
    const x = given.get(column);
    if (rule === "requires") return possible.length < from;
    if (rule === "without") return says(column, model.about.yes_words);
    if (rule === "label") return place(x, labelsOf(model, column, "eligible")) < 0;
    return !(Math.floor(x) >= from && Math.floor(x) <= to);
  });
}

// `patient` is a Map from a column's name to what is known of it.
function clean(model, patient) {
  const given = new Map(model.columns.map((c) => [c.column, read(model, c, patient.get(c.column))]));
  const broken = brokenRules(model, given);
  const values = new Map(), remarks = new Map();
  for (const column of model.columns) {
    let written = given.get(column.column), own = [];
    if (column.formula) {
      const { value, lacking } = workOut(model, column.column, values);
      if (!isMissing(value) && !(lacking && !isMissing(written))) {
        if (Math.abs(written - value) > model.about.limit_agreement * Math.abs(value)) own.push("contradicts");
        written = value;
      }
    }
    const x = withinRange(model, column, written);
    own = own.concat(remarksOn(model, column, written, x));
    values.set(column.column, own.includes(column.kind === "flag" ? "unseen" : "implausible") ? NaN : x);
    remarks.set(column.column, own);
  }
  return { values, remarks, broken };
}

// 2. Standardise

function standardised(v, value) {
  const held = clamp(value, v.flat_below, v.flat_above);
  const unskewed = v.origin === null ? held : Math.asinh((held - v.origin) / v.width);
  return clamp((unskewed - v.centre) / v.scale, -v.limit, v.limit);
}

// The value that a number counts as, once it is held within the model's limits.
function countedAs(model, name, value) {
  const v = model.values.find((v) => v.column === name), unskewed = v.centre + v.scale * standardised(v, value);
  return v.origin === null ? unskewed : v.origin + v.width * Math.sinh(unskewed);
}

function encode(model, values) {
  const recorded = new Map(), observed = [];
  const x = model.values.map((v) => {
    const { kind } = model.columns.find((column) => column.column === v.column);
    let value = values.get(v.column);
    const isOther = kind === "constant" && v.level !== null && place(value, [v.level]) < 0;
    recorded.set(v.column, !isMissing(value) && !isOther);
    observed.push(!isMissing(value) && kind !== "constant");
    if (!observed.at(-1)) return 0;
    if (kind === "category") {
      const levels = model.values.filter((other) => other.column === v.column).map((other) => other.level);
      const level = place(value, levels);
      return level < 0 ? 0 : ((levels[level] === v.level) - v.centre) / v.scale;
    }
    return standardised(v, value);
  });
  return { x, observed, m: model.tests.map((test) => Number(recorded.get(test.column) ?? 1)) };
}

// 3. Fill the gaps, and 4. gather the inputs

function inferFactors(model, { x, observed, m }) {
  const [variances, ...slopes] = model.prior, w = model.loadings, withOne = [1, ...m];
  const mean = variances.map((_, k) => dot(withOne, slopes.map((row) => row[k])));
  const weights = model.values.map((v, j) => observed[j] / v.noise);
  const surprises = model.values.map((v, j) => x[j] - dot(withOne, model.prompts[j]) - v.start - dot(mean, w[j]));
  const rows = variances.map((variance, i) => {
    const weighted = weights.map((weight, j) => weight * w[j][i]);
    const precision = variances.map((_, k) => dot(weighted, w.map((row) => row[k])) + (i === k) / variance);
    return [...precision, dot(weighted, surprises)];
  });
  for (const i of rows.keys()) {  // Gauss-Jordan elimination
    rows[i] = rows[i].map((entry) => entry / rows[i][i]);
    for (const j of rows.keys()) if (j !== i) rows[j] = rows[j].map((entry, k) => entry - rows[j][i] * rows[i][k]);
  }
  return mean.map((centre, k) => centre + rows[k].at(-1));
}

function inputs(model, record) {
  const { x, observed, m } = record, factors = model.prior.length ? inferFactors(model, record) : [];
  const filled = model.values.map((v, j) => (observed[j] ? x[j] : v.start + dot(factors, model.loadings[j])));
  for (const [fills, constant, ...slopes] of model.imputation) {
    if (!observed[fills - 1]) filled[fills - 1] = constant + dot(slopes, filled);
  }
  return model.inputs.map(({ kind, of, at, times, centre }) => {
    const isAtStep = () => observed[of - 1] && Math.abs(x[of - 1] - at) < 1e-5;
    return times * (kind === "step" ? isAtStep() : { factor: factors, value: filled, test: m }[kind][of - 1]) - centre;
  });
}

// 5. The terms, and 6. the hazards

function termsOf(model, record) {
  const z = inputs(model, record);
  const sources = z.concat(model.sums[0].map((_, k) => z.reduce((total, x, j) => total + x * model.sums[j][k], 0) / 1e6));
  const bends = model.bends.map((b) => clamp(sources[b.of - 1] - b.knot, b.low, b.high) ** model.about.power);
  return z.concat(bends, model.products.map((p) => bends[p.first - 1] * bends[p.second - 1]));
}

// What the terms add in each cause and interval, if row `k` of the effects has `sizeOf(k)`.
function added(model, terms, sizeOf) {
  const totals = model.causes.map(() => model.shapes.map(() => 0));
  model.effects.forEach((e, k) => (totals[e.cause - 1][e.shape - 1] += sizeOf(k) * terms[e.term - 1]));
  return totals.map((own) => model.intervals.map((_, i) => dot(own, model.shapes.map((shape) => shape[i]))));
}

function logHazards(model, terms) {
  return added(model, terms, (k) => model.effects[k].effect).map((own, cause) => {
    const excess = Math.max(sum(own) / own.length - (model.causes[cause].ceiling ?? Infinity), 0);
    return own.map((part, i) => clamp(model.baseline[cause][i] + part - excess, -30, 30));
  });
}

// 7. The outcome's risks

function incidence(model, logs, times) {
  let risks = times.map(() => 0), free = 1;
  model.intervals.forEach(({ start, end }, i) => {
    const hazards = logs.map((own) => Math.exp(own[i])), total = sum(hazards);
    const ended = (time) => -free * Math.expm1(-total * clamp(time - start, 0, end - start));
    risks = risks.map((risk, k) => risk + (hazards[0] / total) * ended(times[k]));
    free *= Math.exp(-total * (end - start));
  });
  const { intercept, slope } = model.about;
  if (slope === null) return risks;
  return risks.map((risk) => 1 / (1 + Math.exp(-intercept - slope * Math.log(risk / Math.max(1 - risk, 0)))));
}

const risksOf = (model, record, times) => incidence(model, logHazards(model, termsOf(model, record)), times);

// 8. The 95% interval, as [lower, upper] for each time

function intervalOf(model, record, times) {
  const terms = termsOf(model, record), logs = logHazards(model, terms), n = model.intervals.length;
  const draws = model.draws[0].map((_, draw) => {
    const errorOf = (k) => model.errors[k].scale * model.draws[model.errors[k].draws - 1][draw];
    const errors = added(model, terms, errorOf);
    const ofBaseline = (cause, i) => errorOf(model.effects.length + cause * n + i);
    const drawn = logs.map((own, cause) => own.map((log, i) => clamp(log + errors[cause][i] + ofBaseline(cause, i), -30, 30)));
    return incidence(model, drawn, times).map(logLog);
  });
  return incidence(model, logs, times).map((risk, k) => {
    const scores = draws.map((draw) => draw[k]), mean = sum(scores) / scores.length;
    const margin = 1.959964 * Math.sqrt(sum(scores.map((score) => (score - mean) ** 2)) / (scores.length - 1));
    return [fromLogLog(logLog(risk) - margin), fromLogLog(logLog(risk) + margin)];
  });
}

// 9. The parts of a risk: an average patient's, then each result's, then each test's being done or not

function explain(model, record, time) {
  const names = [...new Set(model.values.map((v) => v.column))];
  const tests = model.tests.map((test) => test.column).filter((name) => name !== null);
  const facts = [...names.map((column) => ({ column })), ...tests.map((column) => ({ column, tested: true }))];
  const inUse = model.values.map((v) => model.columns.find((c) => c.column === v.column).kind !== "constant");
  const riskIf = (isKnown) => {
    const result = (name) => isKnown(names.indexOf(name));
    const done = (name) => (tests.includes(name) ? isKnown(names.length + tests.indexOf(name)) : result(name));
    const x = model.values.map((v, j) => record.x[j] * result(v.column));
    const observed = model.values.map((v, j) => (done(v.column) ? record.observed[j] : inUse[j]));
    const m = model.tests.map((test, j) => (test.column === null || done(test.column) ? record.m[j] : test.usual));
    return risksOf(model, { x, observed, m }, [time])[0];
  };
  const counts = [...Array(facts.length + 1).keys()];
  const forwards = counts.map((n) => riskIf((k) => k < n)), backwards = counts.map((n) => riskIf((k) => k >= n));
  const change = (risks, k) => logLog(risks[k + 1]) - logLog(risks[k]);
  const parts = facts.map((_, k) => (change(forwards, k) - change(backwards, k)) / 2);
  const average = forwards[0], own = forwards.at(-1);
  const factor = Math.abs(sum(parts)) > 1e-6 ? (own - average) / sum(parts) : -(1 - own) * Math.log1p(-Math.min(own, 1 - 1e-12));
  return { average, parts: facts.map((fact, k) => ({ ...fact, part: factor * parts[k] })) };
}
