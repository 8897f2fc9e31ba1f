"""Assemble the tabs into one Gradio page, and serve it."""

import os
import signal
import threading
from html import escape
from typing import Protocol

import gradio as gr
import torch
from starlette.middleware import Middleware
from starlette.routing import Route

from smallfm import hub
from smallfm.core.errors import SmallFMError, get_first_line
from smallfm.demo.api import register_render_api
from smallfm.demo.games_tab import GamesTab
from smallfm.demo.guard import RequestGuard
from smallfm.demo.images_tab import ImagesTab
from smallfm.demo.sketch_tab import SketchTab
from smallfm.demo.steer_tab import SteerTab
from smallfm.demo.work_queue import WorkQueues
from smallfm.pipeline import Pipeline
from smallfm.player.assets import link_modules, read_assets

STYLESHEETS = ("player/player.css", "demo/sketch_tab.css", "demo/games_tab.css")
MASTHEAD = """<header><h1>smallfm</h1><span>Flow matching and its alignment, made visible</span>
<span>Showing {name} ({control})</span></header>"""


class Tab(Protocol):
    title: str
    script_function: str  # an export of main.js, called with the tab's root element

    def render_html(self) -> str: ...

    def create_routes(self) -> list[Route]: ...


def build_page(pipe: Pipeline) -> tuple[gr.Blocks, list[Route]]:
    """Return the page for `pipe`'s model, and its routes. Visitors cannot select another model."""
    queues, model = WorkQueues(), pipe.model
    is_steerable_image_model = model.data.space.has_images and model.has_control
    image_model = model if is_steerable_image_model else Pipeline.from_pretrained(hub.FASHION).model
    steer_tab = SteerTab(model, queues)
    tabs: list[Tab] = [
        steer_tab,
        ImagesTab(image_model, queues),
        SketchTab(queues),
        GamesTab(queues),
    ]
    masthead = MASTHEAD.format(name=escape(model.name), control=escape(model.describe_control()))
    with gr.Blocks(title="smallfm", analytics_enabled=False, fill_width=True) as page:
        gr.HTML(masthead, elem_id="masthead", apply_default_css=False)
        for tab in tabs:
            with gr.Tab(tab.title):
                on_load = f"smallfm.{tab.script_function}(element.firstElementChild)"
                gr.HTML(tab.render_html(), apply_default_css=False, js_on_load=on_load)
        register_render_api(steer_tab)
    return page.queue(max_size=100), [route for tab in tabs for route in tab.create_routes()]


def serve(pipe: Pipeline, port: int | None = None) -> None:
    """Serve the page until interrupted."""
    # Handle SIGTERM like Ctrl-C, so that the temporary files are deleted.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Requests run concurrently, and intra-op threads would busy-wait on each other.
    torch.set_num_threads(1)
    # System fonts only, so that the page needs no network.
    theme = gr.themes.Default(
        primary_hue="blue",
        font=["system-ui", "sans-serif"],
        font_mono=["ui-monospace", "monospace"],
    )
    page, routes = build_page(pipe)
    style, script = read_assets(*STYLESHEETS), link_modules("demo/main.js")
    try:
        page.launch(
            server_port=port,
            # With `share` unset, Gradio opens a public tunnel on Colab, Kaggle and SageMaker.
            share=os.environ.get("GRADIO_SHARE", "").lower() == "true",
            theme=theme,
            css=read_assets("demo/page.css"),
            head=f"<style>{style}</style><script>{script}</script>",
            footer_links=["api"],
            max_file_size=1,  # tables arrive in request bodies, so Gradio's uploads are unused
            app_kwargs={"middleware": [Middleware(RequestGuard)], "routes": routes},
            state_session_capacity=100,  # Gradio copies the page per session, and no copy is used
            ssr_mode=False,
            run_history=False,
        )
    except OSError as error:
        raise SmallFMError(f"Cannot serve the page: {get_first_line(error)}") from error
