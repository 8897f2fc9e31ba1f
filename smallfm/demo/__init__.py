"""The Gradio page and its server. Each tab has a `*_tab` module, template and script."""
