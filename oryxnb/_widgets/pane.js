// Draws panes of HTML that Python has already escaped, and reports the use of anything with a data-action.
//
//   data-part    is filled by `Pane.fill`.
//   data-action  is sent on a click, or with an input's value after a colon.
//   data-keys    lists the keys that press a button or focus an input. With data-once, a held key does not repeat.
//   data-with    names the input, by its data-field, whose value is sent after a button's action.
//   data-clear   empties a text input once its value has been sent.
//   data-copy    copies the pane's textarea, and sends "done" or "refused" after the action.
//   data-key     has an element built anew, and so unscrolled, folded and emptied, when the key changes.
//   data-ticking marks what the kernel redraws every second, so that silence means that it has gone.

const TYPING_MS = 150;
const SILENCE_MS = 4000;
const TYPED = "textarea, input:not([type=checkbox], [type=radio], [type=range])";
const GONE = "The kernel behind this view has stopped, so this is how it last stood. Run the cell to bring the buttons back.";
const SILENT = "The kernel is not answering, so this may be out of date. If it is busy, wait. If it has stopped, run the cell again.";

const isFocused = (node) => node.getRootNode().activeElement === node; // marimo draws in a shadow root.

// ---- Patching: a redraw keeps the nodes that it can, and with them focus, scroll, typed text and open folds.

function identity(node) {
  const { key, pane, part, field, action } = node.dataset ?? {};
  const named = [key, pane, part, field, action?.split(":")[0]];
  return named.some((name) => name !== undefined) ? [node.nodeName, node.type, ...named].join("|") : null;
}

function patchChildren(parent, fresh) {
  const wanted = [...fresh.childNodes];
  const stillWanted = new Set(wanted.map(identity));
  let old = parent.firstChild;
  const drop = () => {
    const next = old.nextSibling;
    old.remove();
    old = next;
  };
  for (const node of wanted) {
    const name = identity(node);
    let match = old;
    if (name) while (match && identity(match) !== name) match = match.nextSibling;
    else if (match && (identity(match) || match.nodeName !== node.nodeName)) match = null;
    if (match) {
      while (old !== match) drop();
      patch(old, node);
      old = old.nextSibling;
    } else {
      parent.insertBefore(node, old);
      if (old && identity(old) && !stillWanted.has(identity(old))) drop();
    }
  }
  while (old) drop();
}

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  const { value, checked, defaultValue } = fresh;
  const valueChanged = old.defaultValue !== defaultValue;
  const usersOwn = (name) => name === "open" && old.nodeName === "DETAILS";
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name) && !usersOwn(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value && !usersOwn(name)) old.setAttribute(name, value);
  if (old.matches("[data-part], [data-pane]")) return; // These are filled separately.
  patchChildren(old, fresh);
  if (old.matches("select")) old.value = value;
  else if (old.matches("[type=checkbox], [type=radio]")) old.checked = checked;
  else if (old.matches("input, textarea") && valueChanged && !isFocused(old)) old.value = value;
}

function keepCurrentInView(node, hadFocus) {
  const current = node.querySelector('[aria-current="true"]');
  if (!current) return;
  const list = current.parentElement;
  if (list.contains(hadFocus)) current.focus({ preventScroll: true });
  const [item, frame] = [current.getBoundingClientRect(), list.getBoundingClientRect()];
  list.scrollTop += Math.min(item.top - frame.top, Math.max(item.bottom - frame.bottom, 0));
}

// Fill a node, and then the parts and panes inside it.
function paint(node, name, drawn, hadFocus) {
  const html = drawn[name];
  if (html !== undefined && node.filledWith !== html) {
    const fresh = document.createElement("template");
    fresh.innerHTML = node.filledWith = html;
    patchChildren(node, fresh.content);
    keepCurrentInView(node, hadFocus);
  }
  const pane = node.closest("[data-pane]")?.dataset.pane;
  const slots = "[data-part], [data-pane]";
  for (const inner of node.querySelectorAll(slots)) {
    if ((inner.parentElement.closest(slots) ?? node) !== node) continue;
    paint(inner, inner.dataset.pane ?? `${pane}/${inner.dataset.part}`, drawn, hadFocus);
  }
}

// ---- Whether a kernel is there. Asking it all the time would keep an idle one from being shut down.

function watchKernel(model, el, body) {
  const banner = Object.assign(document.createElement("div"), { className: "oryx oryx-banner", role: "alert", hidden: true });
  el.prepend(banner);
  const kernelNow = () => model.widget_manager?.kernel; // Only JupyterLab and Notebook have this.
  const kernel = kernelNow();
  let [gone, heardAt, askedAt] = [false, Date.now(), null];
  const look = () => {
    gone ||= Boolean(el.closest(".jupyter-widgets-disconnected"));
    gone ||= Boolean(kernel) && (kernelNow()?.id !== kernel.id || /restarting|dead/.test(kernel.status));
    const expectedSince = askedAt ?? (body.querySelector("[data-ticking]") ? heardAt : Date.now());
    const silent = Date.now() - expectedSince > SILENCE_MS;
    const text = gone ? GONE : silent ? SILENT : "";
    if (banner.textContent !== text) banner.textContent = text;
    banner.hidden = !text;
    body.classList.toggle("oryx-stale", Boolean(text));
    if (gone) for (const control of body.querySelectorAll("[data-action], [data-field]")) control.disabled = true;
  };
  const timer = setInterval(look, 500);
  kernel?.statusChanged?.connect(look);
  return {
    asked: () => (askedAt ??= Date.now()),
    heard: () => ([heardAt, askedAt] = [Date.now(), null]),
    stop: () => (clearInterval(timer), kernel?.statusChanged?.disconnect(look)),
  };
}

// ---- Controls

function listen(body, send) {
  const paneOf = (node) => node.closest("[data-pane]");
  const taken = (input) => {
    const { value } = input;
    if ("clear" in input.dataset || "note" in input.dataset) input.value = "";
    return value;
  };

  let lastClicked;
  body.addEventListener("click", async (event) => {
    const button = event.target.closest("button[data-action]");
    if (!button) return;
    const { action } = button.dataset;
    // The second half of a double click must not land on whatever the first half brought up.
    if (event.detail > 1 && action !== lastClicked) return;
    lastClicked = action;
    if (!body.contains(body.getRootNode().activeElement)) button.focus();
    if ("copy" in button.dataset || action === "copy") {
      // Browsers allow this only during the click, so it cannot wait for the kernel.
      const box = paneOf(button).querySelector("textarea");
      box.select();
      const copied = await navigator.clipboard?.writeText(box.value).then(() => true, () => false);
      return send(button, `${action}:${copied ? "done" : "refused"}`);
    }
    const field = "withNote" in button.dataset ? "[data-note]" : `[data-field="${button.dataset.with}"]`;
    const input = paneOf(button).querySelector(field);
    send(button, input ? `${action}:${taken(input)}` : action);
  });

  let typing;
  const report = (input) => send(input, `${input.dataset.action}:${input.type === "checkbox" ? +input.checked : taken(input)}`);
  body.addEventListener("input", ({ target }) => {
    if (!target.dataset.action) return;
    if (target.matches("[type=search], [type=range]")) {
      clearTimeout(typing);
      typing = setTimeout(() => report(target), TYPING_MS);
    } else if (!target.matches(TYPED)) report(target);
  });
  body.addEventListener("change", ({ target }) => {
    if (target.matches(TYPED) && target.matches("[data-action]:not([type=search], [data-clear])")) report(target);
  });

  // The nearest pane that has a control for this key takes it.
  const keyedBy = (key, pane) => {
    if (!pane) return null;
    const found = [...pane.querySelectorAll("[data-keys]")].find((node) => node.dataset.keys.split(" ").includes(key));
    return found ?? keyedBy(key, paneOf(pane.parentElement));
  };
  body.addEventListener("keydown", (event) => {
    const { target, key } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    // Otherwise Jupyter takes Enter, and single letters, for its own shortcuts.
    event.stopPropagation();
    if (target.matches(`${TYPED}, select, [type=range]`)) {
      if (!target.matches("input") || !["Enter", "Escape"].includes(key)) return;
      if (key === "Enter" && target.matches("[data-action][data-clear]") && target.value) report(target);
      return paneOf(target).focus({ preventScroll: true });
    }
    const step = { ArrowRight: "nextElementSibling", ArrowLeft: "previousElementSibling" }[key];
    if (step && target.role === "tab") return target[step]?.focus();
    const keyed = keyedBy(key, paneOf(target));
    if (!keyed || (event.repeat && keyed.matches("[data-once], [data-with], [data-with-note]"))) return;
    event.preventDefault();
    if (keyed.matches(TYPED)) keyed.focus();
    else keyed.click();
  });
}

function render({ model, el }) {
  const body = Object.assign(document.createElement("div"), { className: "oryx-live" });
  body.dataset.lmSuppressShortcuts = "true";
  el.append(body);
  const kernel = watchKernel(model, el, body);
  const find = (pane) => body.querySelector(`[data-pane="${pane}"]`);

  const draw = () => {
    kernel.heard();
    const active = body.getRootNode().activeElement;
    const focused = body.contains(active) ? active : null;
    const pane = focused?.closest("[data-pane]").dataset.pane;
    paint(body, "", model.get("drawn"), focused);
    if (!focused || (focused.isConnected && !focused.disabled)) return;
    // Keys must keep coming here, though the control that had the focus is gone.
    const home = find(pane) ?? body.firstElementChild;
    const twin = [...home.querySelectorAll("[data-action]:enabled")].find((node) => node.dataset.action === focused.dataset.action);
    (twin ?? home).focus({ preventScroll: true });
  };

  let acted = false; // One widget can be on show in several places, and only the one in use should move.
  const receive = ({ focus }) => {
    kernel.heard();
    if (!focus || !acted) return;
    acted = false;
    // A message can overtake the drawing that was sent before it.
    setTimeout(() => {
      const pane = find(focus.pane);
      if (focus.scroll) pane?.scrollIntoView({ block: pane.offsetHeight > innerHeight * 0.8 ? "start" : "nearest" });
      ((focus.selector && pane?.querySelector(focus.selector)) || pane)?.focus({ preventScroll: true });
    }, 30);
  };

  listen(body, (control, action) => {
    acted = true;
    kernel.asked();
    model.send({ pane: control.closest("[data-pane]")?.dataset.pane, action });
  });
  model.on("change:drawn", draw);
  model.on("msg:custom", receive);
  draw();
  // On a page of its own, as in Voila, nothing else wants the keys.
  setTimeout(() => {
    const unclaimed = document.activeElement === document.body && !el.closest(".jp-Notebook .jp-Cell:has(.cm-editor)");
    if (unclaimed) body.querySelector("[data-keys]")?.closest("[data-pane]").focus({ preventScroll: true });
  });
  return () => {
    kernel.stop();
    model.off("change:drawn", draw);
    model.off("msg:custom", receive);
  };
}

export default { render };
