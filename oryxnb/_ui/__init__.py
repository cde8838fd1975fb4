"""The parts shared by every view: the root widget, templates, style, number formats and charts."""
