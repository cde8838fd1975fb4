// Shows HTML that Python has already escaped, and reports the use of anything with a data-action.
// `parts` fills the elements that have a data-part, so that a box being typed in can stay as it is.
function render({ model, el }) {
  let drawn = {};
  const fill = (node, html) => {
    const focused = node.contains(document.activeElement) && document.activeElement;
    node.innerHTML = html;
    if (!focused) return;
    // Keys must keep coming here, even if the control that had the focus is gone.
    const twin = [...node.querySelectorAll("[data-action]")].find((n) => n.dataset.action === focused.dataset.action);
    (twin && !twin.disabled ? twin : el).focus({ preventScroll: true });
  };
  const drawParts = () => {
    for (const [name, html] of Object.entries(model.get("parts"))) {
      const node = el.querySelector(`[data-part="${name}"]`);
      if (!node || drawn[name] === html) continue;
      const scrolled = node.firstElementChild?.scrollTop;
      fill(node, (drawn[name] = html));
      const current = node.querySelector('[aria-current="true"]');
      if (!current) continue;
      if (current.parentElement.contains(document.activeElement)) current.focus({ preventScroll: true });
      const list = current.parentElement;
      const lowest = current.offsetTop + current.offsetHeight - list.clientHeight;
      list.scrollTop = Math.min(Math.max(scrolled ?? 0, lowest), current.offsetTop);
    }
  };
  const draw = () => {
    drawn = {};
    fill(el, model.get("html"));
    drawParts();
  };
  const send = (action) => model.send({ action });

  el.addEventListener("click", async (event) => {
    const button = event.target.closest("button[data-action]");
    if (!button) return;
    if (!el.contains(document.activeElement)) button.focus();
    if (button.dataset.action === "copy") {
      // Browsers allow this only during the click, so it cannot wait for the kernel.
      const box = el.querySelector("textarea");
      box.select();
      const copied = await navigator.clipboard?.writeText(box.value).then(() => true, () => false);
      return send(copied ? "copy:done" : "copy:refused");
    }
    const note = "withNote" in button.dataset && el.querySelector("[data-note]");
    send(button.dataset.action + (note ? `:${note.value}` : ""));
    if (note) note.value = "";
  });

  let typing;
  el.addEventListener("input", ({ target }) => {
    if (!target.dataset.action) return;
    const report = () => send(`${target.dataset.action}:${target.type === "checkbox" ? +target.checked : target.value}`);
    clearTimeout(typing);
    if (target.type === "search") typing = setTimeout(report, 150);
    else report();
  });

  el.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    // Otherwise Jupyter takes Enter, and single letters, for its own shortcuts.
    event.stopPropagation();
    if (event.target.matches("textarea, select, input:not([type=checkbox])")) {
      if (event.target.matches("input") && ["Enter", "Escape"].includes(event.key)) el.focus({ preventScroll: true });
      return;
    }
    const step = { ArrowRight: "nextElementSibling", ArrowLeft: "previousElementSibling" }[event.key];
    if (step && event.target.role === "tab") event.target[step]?.focus();
    const keyed = [...el.querySelectorAll("[data-keys]")].find((n) => n.dataset.keys.split(" ").includes(event.key));
    if (!keyed || (event.repeat && "withNote" in keyed.dataset)) return;
    event.preventDefault();
    if (keyed.matches("input")) keyed.focus();
    else keyed.click();
  });

  el.tabIndex = -1;
  el.style.outline = "none";
  el.dataset.lmSuppressShortcuts = "true";
  model.on("change:html", draw);
  model.on("change:parts", drawParts);
  draw();
  return () => {
    model.off("change:html", draw);
    model.off("change:parts", drawParts);
  };
}

export default { render };
