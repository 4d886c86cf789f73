// Numbers, sizes, durations and times as people read and type them.

export const PROTOCOLS = { kafka: "Kafka", amqp: "AMQP", mqtt: "MQTT", http: "HTTP" };
export const HOUR_MS = 3_600_000;

// Largest first. As in the broker's settings, a KB is 1024 bytes.
export const SIZES = { TB: 2 ** 40, GB: 2 ** 30, MB: 2 ** 20, KB: 2 ** 10, B: 1 };
export const DURATIONS = { d: 24 * HOUR_MS, h: HOUR_MS, m: 60_000, s: 1000, ms: 1 };

const REASONS = {
  rejected: "Rejected by a consumer",
  expired: "Expired",
  maxlen: "Pushed out of a full queue",
  delivery_limit: "Out of redeliveries",
};

const UNIT_IN_FULL = /^(day|hour|hr|minute|min|second|sec|byte)s?$/;

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const tenths = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export const count = (number) => (number === null ? "–" : whole.format(number));
export const rate = (number) => (number < 10 ? tenths : whole).format(number);
export const compact = (number) => short.format(number);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const size = (bytes) => roughly(bytes, SIZES);
export const duration = (ms) => roughly(ms, DURATIONS);
export const reason = (code) => REASONS[code] ?? capital(code.replaceAll("_", " "));
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** Marks the outer spaces of a name, which a page would otherwise hide. */
export const visibly = (name) => name.replace(/^\s+|\s+$/g, (run) => "␣".repeat(run.length));

/** The broker's errors are lower-case phrases. A setting's name at the start keeps its case. */
export function sentence(text) {
  return (/^[a-z]+ /.test(text) ? capital(text) : text).replace(/(?<![.?!])$/, ".");
}

/** Local time, in the order of ISO 8601. */
export const time = (ms) => new Date(ms).toLocaleString("sv");
export const exactTime = (ms) => `${time(ms)}.${String(ms % 1000).padStart(3, "0")}`;
export const timeOfDay = (ms) => new Date(ms).toLocaleTimeString("sv");

/** In the largest unit that loses nothing, so that it can be typed back. */
export function exactly(amount, units) {
  const fits = ([, factor]) => amount >= factor && amount % factor === 0;
  const [unit, factor] = Object.entries(units).find(fits) ?? ["", 1];
  return `${amount / factor} ${unit}`.trim();
}

/** Reads `10 MiB` or `1.5h`, or gives null. Only zero may go without a unit. */
export function readAmount(text, units) {
  if (text.trim() === "0") return 0;
  const [, number, spelt] = /^(\d+(?:\.\d+)?) *([a-z]+)$/i.exec(text.trim()) ?? [];
  const word = spelt?.toLowerCase().replace("ib", "b");
  const wanted = word?.replace(UNIT_IN_FULL, (unit) => unit[0]);
  const unit = Object.keys(units).find((each) => each.toLowerCase() === wanted);
  return unit ? Math.round(number * units[unit]) : null;
}

function roughly(amount, units) {
  const all = Object.entries(units);
  const [unit, factor] = all.find(([, each]) => amount >= each) ?? all.at(-1);
  return `${tenths.format(amount / factor)} ${unit}`;
}
