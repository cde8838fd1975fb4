// Shows HTML that Python has already escaped, and reports clicks on anything with a data-action.
function render({ model, el }) {
  const draw = () => {
    const focused = el.contains(document.activeElement) && document.activeElement.dataset.action;
    el.innerHTML = model.get("html");
    if (focused) [...el.querySelectorAll("[data-action]")].find((node) => node.dataset.action === focused)?.focus();
  };
  el.addEventListener("click", async (event) => {
    let action = event.target.closest("[data-action]")?.dataset.action;
    if (action === "copy") {
      // Browsers allow this only during the click, so it cannot wait for the kernel.
      const box = el.querySelector("textarea");
      box.select();
      action = await navigator.clipboard?.writeText(box.value).then(() => "copy:done", () => null) ?? "copy:refused";
    }
    if (action) model.send({ action });
  });
  el.addEventListener("keydown", (event) => {
    const step = { ArrowRight: "nextElementSibling", ArrowLeft: "previousElementSibling" }[event.key];
    if (step && event.target.role === "tab") event.target[step]?.focus();
    // Otherwise Jupyter takes Enter, and the letters typed in a box, for its own shortcuts.
    if (!event.shiftKey && !event.ctrlKey && !event.metaKey && event.key !== "Escape") event.stopPropagation();
  });
  el.dataset.lmSuppressShortcuts = "true";
  model.on("change:html", draw);
  draw();
  return () => model.off("change:html", draw);
}

export default { render };
