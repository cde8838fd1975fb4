function element(tag, className, textContent = "") {
  return Object.assign(document.createElement(tag), { className, textContent });
}

function render({ model, el }) {
  // Every view of a widget hears every reply, and only the one that asked should act.
  const view = Math.random().toString(36);
  const status = element("div", "oryx-muted", "Files are saved in the folder results, and replace nothing.");
  status.setAttribute("role", "status");
  const preview = element("pre", "oryx-text oryx-preview", model.get("markdown"));
  const button = (label, onclick) => Object.assign(element("button", "oryx-button", label), { onclick });

  const copy = button("Copy markdown", async () => {
    try {
      await navigator.clipboard.writeText(model.get("markdown"));
      status.textContent = "Copied to the clipboard.";
    } catch {
      getSelection().selectAllChildren(preview);
      status.textContent = "The browser refused the clipboard. The text is selected: press Ctrl+C.";
    }
  });
  copy.disabled = preview.hidden = !model.get("markdown");
  const saves = ["markdown", "HTML", "CSV", "parquet"].map((save) =>
    button(`Save ${save}`, () => {
      status.textContent = "Saving...";
      model.send({ view, save });
    }),
  );
  const download = button("Download", () => model.send({ view }));

  const hear = (reply, buffers) => {
    if (reply.view !== view) return;
    if (reply.download) {
      const href = URL.createObjectURL(new Blob(buffers));
      Object.assign(element("a", ""), { href, download: reply.download }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    } else {
      status.replaceChildren(`${reply.status} `, ...(reply.saved ? [download] : []));
    }
  };
  model.on("msg:custom", hear);
  const actions = element("div", "oryx-export");
  actions.append(copy, ...saves);
  el.append(actions, status, preview);
  return () => model.off("msg:custom", hear);
}

export default { render };
