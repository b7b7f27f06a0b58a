/**
 * Gives the focus to `root` when the element that had it is removed or hidden. It would otherwise
 * fall to the notebook, where the next key inserts or deletes a cell.
 */
export function keepFocusIn(root: HTMLElement, signal: AbortSignal): void {
  let focused: Element | undefined;
  const rescue = () => {
    if (focused && (!focused.isConnected || focused.closest("[hidden]"))) {
      root.focus({ preventScroll: true });
    }
  };
  root.addEventListener("focusin", (event) => {
    focused = event.target as Element;
  });
  // Some browsers also say this of an element that is being removed, so look again afterwards.
  root.addEventListener("focusout", () =>
    setTimeout(() => {
      if (!root.matches(":focus-within")) focused = undefined;
    }),
  );
  const observer = new MutationObserver(rescue);
  observer.observe(root, { subtree: true, childList: true, attributeFilter: ["hidden"] });
  signal.addEventListener("abort", () => observer.disconnect());
}
