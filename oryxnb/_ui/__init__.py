"""What every view is made of: the one widget, templates, style, number formats and charts."""
