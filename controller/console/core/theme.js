// Light or dark: as the system has it, until the user chooses.

import { redraw } from "./redraw.js";

const KEY = "deskfleet.theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = () => (system.matches ? "dark" : "light");

export const otherTheme = () =>
  (localStorage.getItem(KEY) ?? systemTheme()) === "dark" ? "light" : "dark";

export function switchTheme() {
  if (otherTheme() === systemTheme()) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, otherTheme());
  applyTheme();
  redraw();
}

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(KEY) ?? "";
}
