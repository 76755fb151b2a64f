// Numbers and times as a person reads them.

const LOCALE = "en-US";
const UNSEEN = /[\u061c\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]/g;

export const count = (number) => number.toLocaleString(LOCALE);
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const compact = (number) => number.toLocaleString(LOCALE, { notation: "compact" });
export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
export const secondsSince = (time) => (Date.now() - Date.parse(time)) / 1000;

export function dollars(amount) {
  if (amount > 0 && amount < 0.00005) return "<$0.0001";
  const digits = amount === 0 || amount >= 0.1 ? 2 : amount >= 0.01 ? 3 : 4;
  const shape = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return `$${amount.toLocaleString(LOCALE, shape)}`;
}

export function percent(share) {
  // One failure in 10,000 must not read as 100%.
  return `${Math.floor(share * 1000 + 1e-9) / 10}%`;
}

export function duration(seconds) {
  if (seconds < 0.9995) return `${Math.max(0, Math.round(seconds * 1000))} ms`;
  if (seconds < 9.95) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
}

export function ago(time) {
  const minutes = Math.floor(secondsSince(time) / 60);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)} h ago` : day(time);
}

export const day = (time) =>
  new Date(time).toLocaleDateString(undefined, { month: "short", day: "numeric" });
/** @param {"short" | "medium"} timeStyle */
export const clock = (time, timeStyle = "short") =>
  new Date(time).toLocaleTimeString(undefined, { timeStyle, hourCycle: "h23" });

export function size(bytes) {
  if (bytes < 1000) return counted(bytes, "byte");
  return bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

/** `check_failed` as "Check failed". */
export const words = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

export const asText = (value) =>
  typeof value === "string" ? value : JSON.stringify(value, null, 2);

/** Spells out the characters that could hide or reorder what a person is asked to approve. */
export const revealed = (text) =>
  text.replace(UNSEEN, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`);
