// Draws panes of HTML that Python has already escaped, and reports the use of anything with a data-action.
//
//   data-part    is filled by `Pane.fill`.
//   data-action  is sent on a click, or with an input's value after a colon.
//   data-keys    lists the keys that press a button or focus an input. With data-once, a held key does not repeat.
//   data-with    names the input, by its data-field, whose value is taken from it and sent after a button's action.
//   data-clear   empties a text input once its value has been sent.
//   data-copy    copies the pane's textarea, and sends "done" or "refused" after the action.
//   data-key     has an element built anew, and so unscrolled, folded and emptied, when the key changes.
//   data-focuses names the input, by its data-field, that takes the keys as soon as this is clicked.
//   data-pages   is what Page Up and Page Down scroll.
//   data-ticking marks what the kernel redraws every second, so that silence means that it has gone.

const TYPING_MS = 150;
const SILENCE_MS = 4000;
const PAUSE_MS = 1500;
const WIDTH_STEP = 20;
const TYPED = "textarea, input:not([type=checkbox], [type=radio], [type=range])";
const GONE = "The kernel behind this view has stopped, so this is how it last stood. Run the cell to bring the buttons back.";
const SILENT = "The kernel is not answering, so this may be out of date. If it is busy, wait. If it has stopped, run the cell again.";
const UNSAVED = "The notebook's saved copy of this view is out of date. Run the cell again before you save.";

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
  // A field keeps what has been typed into it until that is sent, and any other input while it has the focus.
  const isBeingTyped = old.dataset.field ? old.value !== old.defaultValue : isFocused(old);
  const usersOwn = (name) => name === "open" && old.nodeName === "DETAILS";
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name) && !usersOwn(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value && !usersOwn(name)) old.setAttribute(name, value);
  if (old.matches("[data-part], [data-pane]")) return; // These are filled separately.
  patchChildren(old, fresh);
  if (old.matches("select")) old.value = value;
  else if (old.matches("[type=checkbox], [type=radio]")) old.checked = checked;
  else if (old.matches("input, textarea") && valueChanged && !isBeingTyped) old.value = value;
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
  const own = [...node.querySelectorAll(slots)].filter((inner) => (inner.parentElement.closest(slots) ?? node) === node);
  for (const inner of own) paint(inner, inner.dataset.pane ?? `${pane}/${inner.dataset.part}`, drawn, hadFocus);
}

// ---- The saved form. The kernel updates it by its display id, which a page forgets when it is reloaded.

function isSavedFormBehind(model, el) {
  const { key, version } = model.get("saved");
  const form = key && el.getRootNode().querySelector(`[data-saved="${key}"]`);
  return Boolean(form) && +form.dataset.version < version;
}

function writeSavedForm(model) {
  const { key, version, bundle } = model.get("saved");
  for (const { outputs } of (key && model.widget_manager?.context?.model.cells) || []) {
    for (let at = 0; at < (outputs?.length ?? 0); at++) {
      const html = String(outputs.get(at).data["text/html"] ?? "");
      const written = html.match(`^<div class="oryx-saved" data-saved="${key}" data-version="(\\d+)"`)?.[1];
      if (written < version) outputs.set(at, { output_type: "display_data", data: bundle, metadata: {} });
    }
  }
}

function initialize({ model }) {
  const write = () => writeSavedForm(model);
  model.on("change:saved", write);
  setTimeout(write);
  return () => model.off("change:saved", write);
}

// ---- Whether a kernel is there. Asking it all the time would keep an idle one from being shut down.

function watchKernel(model, el, body) {
  const banner = Object.assign(document.createElement("div"), { className: "oryx oryx-banner", role: "alert", hidden: true });
  el.prepend(banner);
  const kernelNow = () => model.widget_manager?.kernel; // Only JupyterLab and Notebook have this.
  const kernel = kernelNow();
  let [gone, heardAt, askedAt, behindSince] = [false, Date.now(), null, null];
  const look = () => {
    gone ||= Boolean(el.closest(".jupyter-widgets-disconnected"));
    gone ||= Boolean(kernel) && (kernelNow()?.id !== kernel.id || /restarting|dead/.test(kernel.status));
    const expectedSince = askedAt ?? (body.querySelector("[data-ticking]") ? heardAt : Date.now());
    const silent = Date.now() - expectedSince > SILENCE_MS;
    behindSince = isSavedFormBehind(model, el) ? (behindSince ?? Date.now()) : null;
    const unsaved = behindSince !== null && Date.now() - behindSince > SILENCE_MS;
    const text = gone ? GONE : silent ? SILENT : unsaved ? UNSAVED : "";
    if (banner.textContent !== text) banner.textContent = text;
    banner.hidden = !text;
    body.classList.toggle("oryx-stale", gone || silent);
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
    input.value = input.defaultValue = "";
    return value;
  };

  let lastClicked;
  body.addEventListener("click", async (event) => {
    const opener = event.target.closest("[data-focuses]");
    if (opener) {
      const fold = opener.closest("summary")?.parentElement;
      if (fold) fold.open = !fold.open; // By itself it would open only after the input had failed to take the focus.
      event.preventDefault();
      paneOf(opener).querySelector(`[data-field="${opener.dataset.focuses}"]`)?.focus({ preventScroll: true });
    }
    const button = event.target.closest("button[data-action]");
    if (!button) return;
    const { action } = button.dataset;
    // The second half of a double click must not land on whatever the first half brought up.
    if (event.detail > 1 && action !== lastClicked) return;
    lastClicked = action;
    if (!body.contains(body.getRootNode().activeElement)) button.focus();
    if ("copy" in button.dataset) {
      // Browsers allow this only during the click, so it cannot wait for the kernel.
      const box = paneOf(button).querySelector("textarea");
      box.select();
      const copied = await navigator.clipboard?.writeText(box.value).then(() => true, () => false);
      return send(button, `${action}:${copied ? "done" : "refused"}`);
    }
    const input = paneOf(button).querySelector(`[data-field="${button.dataset.with}"]`);
    send(button, input ? `${action}:${taken(input)}` : action);
  });

  let typing;
  const valueOf = (input) => (input.type === "checkbox" ? +input.checked : "clear" in input.dataset ? taken(input) : input.value);
  const report = (input) => send(input, `${input.dataset.action}:${valueOf(input)}`);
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
  // A box can go from under a person who is typing. The rest of their words are no commands.
  let typedIn, typedAt;
  const isStillTyping = () => typedIn && (!typedIn.isConnected || typedIn.disabled) && Date.now() - typedAt < PAUSE_MS;
  body.addEventListener("pointerdown", () => (typedIn = null));
  body.addEventListener("keydown", (event) => {
    const { target, key } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    // Otherwise Jupyter takes Enter, and single letters, for its own shortcuts.
    event.stopPropagation();
    const ends = ["Enter", "Escape"].includes(key);
    if (target.matches(TYPED) || isStillTyping()) {
      [typedIn, typedAt] = [ends ? null : target.matches(TYPED) ? target : typedIn, Date.now()];
      if (!target.matches(TYPED)) return event.preventDefault();
      if (!ends || !target.matches("input")) return;
      if (key === "Enter" && target.matches("[data-action][data-clear]") && target.value) report(target);
      return paneOf(target).focus({ preventScroll: true });
    }
    const step = { ArrowRight: "nextElementSibling", ArrowLeft: "previousElementSibling" }[key];
    if (step && target.role === "tab") return target[step]?.focus();
    const isChoosing = target.matches("select, [type=range]");
    const [page, pages] = [{ PageDown: 1, PageUp: -1 }[key], paneOf(target)?.querySelector("[data-pages]")];
    if (page && !isChoosing && pages?.scrollHeight > pages?.clientHeight) {
      event.preventDefault();
      return pages.scrollBy(0, page * 0.9 * pages.clientHeight);
    }
    const keyed = keyedBy(key, paneOf(target));
    // A key that writes something must be meant: not held down, and not typed to find an option.
    if (!keyed || ((event.repeat || isChoosing) && keyed.matches("[data-once], [data-with]"))) return;
    event.preventDefault();
    if (!keyed.matches(TYPED)) return keyed.click();
    [typedIn, typedAt] = [keyed, Date.now()];
    keyed.focus();
  });
}

// Charts are drawn by the kernel, at the width that there is.
function reportWidth(model, body) {
  let [reported, waiting] = [0, undefined];
  const report = () => {
    const width = Math.floor(body.clientWidth / WIDTH_STEP) * WIDTH_STEP;
    if (width && width !== reported && !body.matches(".oryx-stale")) model.send({ width: (reported = width) });
  };
  const observer = new ResizeObserver(() => {
    clearTimeout(waiting);
    waiting = setTimeout(report, reported ? TYPING_MS : 0);
  });
  observer.observe(body);
  return () => (clearTimeout(waiting), observer.disconnect());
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
    const pane = focused?.closest("[data-pane]")?.dataset.pane;
    paint(body, "", model.get("drawn"), focused);
    if (!focused || (focused.isConnected && !focused.disabled)) return;
    // Keys must keep coming here, though the control that had the focus is gone.
    const home = find(pane) ?? body.firstElementChild;
    const role = (node) => `${node.nodeName} ${node.dataset.action ?? node.ariaLabel}`;
    const twin = [...home.querySelectorAll("[data-action]:enabled, [data-pages]")].find((node) => role(node) === role(focused));
    (twin ?? home).focus({ preventScroll: true });
  };

  let acted = false; // One widget can be on show in several places, and only the one in use should move.
  const receive = ({ focus }) => {
    kernel.heard();
    if (!focus || !acted) return;
    acted = false;
    // A message can overtake the drawing that was sent before it.
    setTimeout(() => {
      const [pane, active] = [find(focus.pane), body.getRootNode().activeElement];
      if (body.contains(active) && active.matches(TYPED)) return; // The person has started to type meanwhile.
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
  const stopReporting = reportWidth(model, body);
  // On a page of its own, as in Voila, nothing else wants the keys.
  setTimeout(() => {
    const unclaimed = document.activeElement === document.body && !el.closest(".jp-Notebook .jp-Cell:has(.cm-editor)");
    if (unclaimed) body.querySelector("[data-keys]")?.closest("[data-pane]").focus({ preventScroll: true });
  });
  return () => {
    kernel.stop();
    stopReporting();
    model.off("change:drawn", draw);
    model.off("msg:custom", receive);
  };
}

export default { initialize, render };
