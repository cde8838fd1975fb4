// Renders panes of HTML that Python has already escaped, and reports the use of anything with a data-action.
//
//   data-part    is filled by `Pane.fill`.
//   data-action  is sent on a click, or with an input's value after a colon.
//   data-keys    lists the keys that press a button or focus an input. With data-once, a held key does not repeat.
//   data-with    names the input, by its data-field, whose value is taken from it and sent after a button's action.
//   data-clear   empties a text input once its value has been sent.
//   data-copy    copies the pane's textarea, and sends "done" or "refused" after the action.
//   data-key     rebuilds an element when the key changes, which resets its scroll position, folds and inputs.
//   data-focuses names the input, by its data-field, that takes the focus as soon as this element is clicked.
//   data-pages   marks the element that Page Up and Page Down scroll.
//   data-pending marks an element that one of the kernel's threads will replace.
//   data-ticking marks one that it replaces every second, so that silence means the kernel has stopped.

const TYPING_MS = 150;
const SILENCE_MS = 4000;
const [FIRST_ASK_MS, LAST_ASK_MS] = [1500, 60000];
const PAUSE_MS = 1500;
const WIDTH_STEP = 20;
const TEXT_INPUT = "textarea, input:not([type=checkbox], [type=radio], [type=range])";
const STOPPED = "The kernel behind this view has stopped, so this is its last state. Run the cell to bring the buttons back.";
const SILENT = "The kernel is not answering, so this may be out of date. If it is busy, wait. If it has stopped, run the cell again.";
const UNSAVED = "The notebook's saved copy of this view is out of date. Run the cell again before you save.";

const isFocused = (node) => node.getRootNode().activeElement === node; // marimo renders in a shadow root.

// ---- Patching: a render reuses nodes where it can, which preserves focus, scroll, typed text and open folds.

function identity(node) {
  const { key, pane, part, field, action } = node.dataset ?? {};
  const named = [key, pane, part, field, action?.split(":")[0]];
  return named.some((name) => name !== undefined) ? [node.nodeName, node.type, ...named].join("|") : null;
}

function patchChildren(parent, fresh) {
  const freshNodes = [...fresh.childNodes];
  const freshIdentities = new Set(freshNodes.map(identity));
  let old = parent.firstChild;
  const drop = () => {
    const next = old.nextSibling;
    old.remove();
    old = next;
  };
  for (const node of freshNodes) {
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
      if (old && identity(old) && !freshIdentities.has(identity(old))) drop();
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
  const isUserState = (name) => name === "open" && old.nodeName === "DETAILS";
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name) && !isUserState(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value && !isUserState(name)) old.setAttribute(name, value);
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
function paint(node, name, rendered, hadFocus) {
  const html = rendered[name];
  if (html !== undefined && node.filledWith !== html) {
    const fresh = document.createElement("template");
    fresh.innerHTML = node.filledWith = html;
    patchChildren(node, fresh.content);
    keepCurrentInView(node, hadFocus);
  }
  const pane = node.closest("[data-pane]")?.dataset.pane;
  const slots = "[data-part], [data-pane]";
  const childSlots = [...node.querySelectorAll(slots)].filter((inner) => (inner.parentElement.closest(slots) ?? node) === node);
  for (const inner of childSlots) paint(inner, inner.dataset.pane ?? `${pane}/${inner.dataset.part}`, rendered, hadFocus);
}

// ---- The saved form. The kernel updates it by its display id, which a page forgets when it is reloaded.

function isSavedFormStale(model, el) {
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

// ---- Lost updates. Colab drops what a kernel's threads send between cells, but delivers the answer to a message.

function askWhenOverdue(model, body) {
  let [timer, wait] = [undefined, FIRST_ASK_MS];
  const ask = () => {
    if (!body.querySelector("[data-pending], [data-ticking]")) return;
    wait = Math.min(2 * wait, LAST_ASK_MS);
    try {
      model.send({ resend: true });
    } catch {} // The kernel is gone, which the banner says.
  };
  // Only a message restarts the timer, so a busy or dead kernel is asked once.
  const restart = () => (clearTimeout(timer), (timer = setTimeout(ask, wait)));
  return { restart, reset: () => ((wait = FIRST_ASK_MS), restart()), stop: () => clearTimeout(timer) };
}

// ---- Kernel liveness. Polling the kernel would keep an idle one from being shut down.

function watchKernel(model, el, body) {
  const banner = Object.assign(document.createElement("div"), { className: "oryx oryx-banner", role: "alert", hidden: true });
  el.prepend(banner);
  // Only JupyterLab and Notebook have these, and with ipywidgets 7 only the second.
  const currentKernel = () => model.widget_manager?.kernel ?? model.widget_manager?.context?.sessionContext?.session?.kernel;
  const kernel = currentKernel();
  let [gone, lastMessageAt, pendingSince, staleSince] = [false, Date.now(), null, null];
  const checkKernel = () => {
    gone ||= Boolean(el.closest(".jupyter-widgets-disconnected"));
    gone ||= Boolean(kernel) && (currentKernel()?.id !== kernel.id || /restarting|dead/.test(kernel.status));
    const expectedSince = pendingSince ?? (body.querySelector("[data-ticking]") ? lastMessageAt : Date.now());
    const silent = Date.now() - expectedSince > SILENCE_MS;
    staleSince = isSavedFormStale(model, el) ? (staleSince ?? Date.now()) : null;
    const unsaved = staleSince !== null && Date.now() - staleSince > SILENCE_MS;
    const text = gone ? STOPPED : silent ? SILENT : unsaved ? UNSAVED : "";
    if (banner.textContent !== text) banner.textContent = text;
    banner.hidden = !text;
    body.classList.toggle("oryx-stale", gone || silent);
    if (gone) for (const control of body.querySelectorAll("[data-action], [data-field]")) control.disabled = true;
  };
  const timer = setInterval(checkKernel, 500);
  kernel?.statusChanged?.connect(checkKernel);
  return {
    recordRequest: () => (pendingSince ??= Date.now()),
    recordMessage: () => ([lastMessageAt, pendingSince] = [Date.now(), null]),
    stop: () => (clearInterval(timer), kernel?.statusChanged?.disconnect(checkKernel)),
  };
}

// ---- Controls

function listen(body, send) {
  const paneOf = (node) => node.closest("[data-pane]");
  const takeValue = (input) => {
    const { value } = input;
    input.value = input.defaultValue = "";
    return value;
  };

  let lastClicked;
  body.addEventListener("click", async (event) => {
    const opener = event.target.closest("[data-focuses]");
    if (opener) {
      const fold = opener.closest("summary")?.parentElement;
      if (fold) fold.open = !fold.open; // The default action would open it too late for the input to take the focus.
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
    send(button, input ? `${action}:${takeValue(input)}` : action);
  });

  let typing;
  const valueOf = (input) => (input.type === "checkbox" ? +input.checked : "clear" in input.dataset ? takeValue(input) : input.value);
  const report = (input) => send(input, `${input.dataset.action}:${valueOf(input)}`);
  body.addEventListener("input", ({ target }) => {
    if (!target.dataset.action) return;
    if (target.matches("[type=search], [type=range]")) {
      clearTimeout(typing);
      typing = setTimeout(() => report(target), TYPING_MS);
    } else if (!target.matches(TEXT_INPUT)) report(target);
  });
  body.addEventListener("change", ({ target }) => {
    if (target.matches(TEXT_INPUT) && target.matches("[data-action]:not([type=search], [data-clear])")) report(target);
  });

  // A key goes to the nearest pane that has a control for it.
  const findKeyControl = (key, pane) => {
    if (!pane) return null;
    const control = [...pane.querySelectorAll("[data-keys]")].find((node) => node.dataset.keys.split(" ").includes(key));
    return control ?? findKeyControl(key, paneOf(pane.parentElement));
  };
  // An input can be removed while the user is typing. Their remaining keystrokes must not act as shortcuts.
  let typedIn, typedAt;
  const isStillTyping = () => typedIn && (!typedIn.isConnected || typedIn.disabled) && Date.now() - typedAt < PAUSE_MS;
  body.addEventListener("pointerdown", () => (typedIn = null));
  body.addEventListener("keydown", (event) => {
    const { target, key } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    // Otherwise Jupyter takes Enter, and single letters, for its own shortcuts.
    event.stopPropagation();
    const ends = ["Enter", "Escape"].includes(key);
    if (target.matches(TEXT_INPUT) || isStillTyping()) {
      [typedIn, typedAt] = [ends ? null : target.matches(TEXT_INPUT) ? target : typedIn, Date.now()];
      if (!target.matches(TEXT_INPUT)) return event.preventDefault();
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
    const keyed = findKeyControl(key, paneOf(target));
    // A key that writes something must be deliberate: not held down, and not typed to find an option.
    if (!keyed || ((event.repeat || isChoosing) && keyed.matches("[data-once], [data-with]"))) return;
    event.preventDefault();
    if (!keyed.matches(TEXT_INPUT)) return keyed.click();
    [typedIn, typedAt] = [keyed, Date.now()];
    keyed.focus();
  });
}

// The kernel renders the charts, so it needs to know the available width.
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
  const overdue = askWhenOverdue(model, body);
  const find = (pane) => body.querySelector(`[data-pane="${pane}"]`);

  const update = () => {
    kernel.recordMessage();
    overdue.reset();
    const active = body.getRootNode().activeElement;
    const focused = body.contains(active) ? active : null;
    const pane = focused?.closest("[data-pane]")?.dataset.pane;
    paint(body, "", model.get("rendered"), focused);
    if (!focused || (focused.isConnected && !focused.disabled)) return;
    // The focused control is gone, so move the focus to keep receiving key presses.
    const home = find(pane) ?? body.firstElementChild;
    const role = (node) => `${node.nodeName} ${node.dataset.action ?? node.ariaLabel}`;
    const replacement = [...home.querySelectorAll("[data-action]:enabled, [data-pages]")].find((node) => role(node) === role(focused));
    (replacement ?? home).focus({ preventScroll: true });
  };

  let acted = false; // One widget can be displayed in several places, and only the one in use should take the focus.
  const receive = ({ focus }) => {
    kernel.recordMessage();
    overdue.restart();
    if (!focus || !acted) return;
    acted = false;
    // A message can overtake the HTML that was sent before it.
    setTimeout(() => {
      const [pane, active] = [find(focus.pane), body.getRootNode().activeElement];
      if (body.contains(active) && active.matches(TEXT_INPUT)) return; // The user has started to type meanwhile.
      if (focus.scroll) pane?.scrollIntoView({ block: pane.offsetHeight > innerHeight * 0.8 ? "start" : "nearest" });
      ((focus.selector && pane?.querySelector(focus.selector)) || pane)?.focus({ preventScroll: true });
    }, 30);
  };

  listen(body, (control, action) => {
    acted = true;
    kernel.recordRequest();
    overdue.reset();
    model.send({ pane: control.closest("[data-pane]")?.dataset.pane, action });
  });
  model.on("change:rendered", update);
  model.on("msg:custom", receive);
  update();
  const stopReporting = reportWidth(model, body);
  // On a standalone page, as in Voila, nothing else needs the focus.
  setTimeout(() => {
    const unclaimed = document.activeElement === document.body && !el.closest(".jp-Notebook .jp-Cell:has(.cm-editor)");
    if (unclaimed) body.querySelector("[data-keys]")?.closest("[data-pane]").focus({ preventScroll: true });
  });
  return () => {
    kernel.stop();
    overdue.stop();
    stopReporting();
    model.off("change:rendered", update);
    model.off("msg:custom", receive);
  };
}

export default { initialize, render };
