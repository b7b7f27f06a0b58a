export const FONT = 'system-ui, -apple-system, "Segoe UI", Roboto, "Liberation Sans", sans-serif';

/** The colours that a canvas needs. The style sheet has the same ones as variables. */
export interface Theme {
  dark: boolean;
  text: string;
  muted: string;
  line: string;
  band: string;
  surface: string;
  accent: string;
  warn: string;
  slices: string[];
}

const PARTS = [
  [29, 85],
  [215, 80],
  [267, 60],
  [172, 50],
  [50, 70],
  [217, 14],
];

export function theme(dark: boolean): Theme {
  const slices = Array.from({ length: 16 }, (_, i) => {
    const hue = (i * 360) / 16;
    // Yellows and greens look lighter than blues of the same lightness.
    const offset = hue > 40 && hue < 190 ? -6 : 0;
    return dark ? `hsl(${hue} 34% ${41 + offset}%)` : `hsl(${hue} 54% ${77 + offset}%)`;
  });
  // The parts of a step follow, in the hues of the charts' series.
  for (const [hue, saturation] of PARTS) {
    slices.push(`hsl(${hue} ${saturation * (dark ? 0.8 : 1)}% ${dark ? 36 : 69}%)`);
  }
  const [text, muted, line, band, surface, accent, warn] = dark
    ? ["#e8eaee", "#9aa3b2", "#30353e", "#22262d", "#181b20", "#7ab0ff", "#f0a955"]
    : ["#1c2230", "#5f6979", "#e2e5eb", "#f4f5f8", "#ffffff", "#2563d9", "#d9730d"];
  return { dark, text, muted, line, band, surface, accent, warn, slices };
}

const PREFERS_DARK = "(prefers-color-scheme: dark)";

/** JupyterLab, Colab, VS Code and marimo each say it their own way. */
function isDark(followSystem: boolean): boolean {
  const { body, documentElement } = document;
  if (followSystem) return matchMedia(PREFERS_DARK).matches;
  return (
    body.dataset.jpThemeLight === "false" ||
    documentElement.getAttribute("theme") === "dark" ||
    body.matches(".vscode-dark, .vscode-high-contrast:not(.vscode-high-contrast-light)") ||
    body.matches("[data-theme=dark], .dark")
  );
}

export function watchTheme(
  followSystem: boolean,
  signal: AbortSignal,
  use: (theme: Theme) => void,
) {
  let dark: boolean | undefined;
  const check = () => {
    if (dark === isDark(followSystem)) return;
    dark = isDark(followSystem);
    use(theme(dark));
  };
  const observer = new MutationObserver(check);
  for (const node of [document.documentElement, document.body]) {
    observer.observe(node, { attributes: true });
  }
  matchMedia(PREFERS_DARK).addEventListener("change", check, { signal });
  signal.addEventListener("abort", () => observer.disconnect());
  check();
}
