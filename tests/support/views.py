"""Use a widget without a browser: read what it draws, and work its controls by their labels."""

import re

from bs4 import BeautifulSoup

from tests.support.data import CHECKOUT

# A cell that brings these helpers into a kernel.
IMPORT = f"import sys; sys.path.append({str(CHECKOUT)!r}); from tests.support.views import buttons, enter, press, text"


def page(widget):
    """The widget's HTML as the browser puts it together."""

    def filled(name, pane):
        soup = BeautifulSoup(widget.rendered.get(name, ""), "html.parser")
        for slot in soup.select("[data-pane], [data-part]"):
            inner = slot.get("data-pane", pane)
            key = slot.get("data-pane") or f"{pane}/{slot['data-part']}"
            if key in widget.rendered:
                slot.clear()
                slot.append(filled(key, inner))
        return soup

    return filled("", "")


def text(widget):
    """What a reader sees, with white space collapsed."""
    return " ".join(page(widget).get_text().split())


def buttons(widget):
    """The labels of the buttons that can be pressed."""
    return [_label(button) for button in page(widget).select("button[data-action]:not([disabled])")]


def press(widget, label, typed=""):
    """Press the first button whose label matches a pattern. `typed` is what its text input holds."""
    button = _control(widget, "button", label)
    travels = button.has_attr("data-with")
    _send(widget, button, f":{typed}" if travels else "")


def enter(widget, label, value):
    """Set an input, a checkbox, or a select by the text of an option."""
    control = _control(widget, ":is(input, select)", label)
    if control.name == "select":
        option = next(option for option in control.select("option") if _label(option) == value)
        value = option.get("value", value)
    _send(widget, control, f":{int(value) if isinstance(value, bool) else value}")


def _label(control):
    named_by = control.find_parent("label") if control.name in ("input", "select") else None
    return control.get("aria-label") or " ".join((named_by or control).get_text().split())


def _control(widget, kind, label):
    controls = page(widget).select(f"{kind}[data-action]:not([disabled])")
    found = [control for control in controls if re.search(label, _label(control))]
    assert found, f"{label!r} is not among {[_label(control) for control in controls]}"
    return found[0]


def _send(widget, control, value):
    widget.act(control.find_parent(attrs={"data-pane": True})["data-pane"], control["data-action"] + value)
