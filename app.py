"""The entry point of a Space. In a checkout, run `python app.py`."""

import os

from smallfm import cli
from smallfm.core.command_line import report_errors

MODEL = None

if __name__ == "__main__":
    with report_errors():
        cli.serve_page(model=os.environ.get("SMALLFM_MODEL") or MODEL)
