// Light or dark: as the system says, unless the reader has chosen.

const KEY = "triwire.theme";

export const THEMES = { system: "System", light: "Light", dark: "Dark" };

export const chosenTheme = () => localStorage.getItem(KEY) ?? "system";

export function applyTheme() {
  document.documentElement.dataset.theme = chosenTheme();
}

export function chooseTheme(theme) {
  localStorage.setItem(KEY, theme);
  applyTheme();
}
