"""Replace the bundled "fashion" model with a retrained one, without its rows or preview.

Usage: python -m scripts.bundle_model DIRECTORY
"""

import re
import sys
from pathlib import Path

from smallfm import hub
from smallfm.core.command_line import report_errors
from smallfm.core.errors import SmallFMError
from smallfm.core.files import copy_files
from smallfm.pipeline import Pipeline
from smallfm.training.publishing.card import edit_card
from smallfm.training.publishing.privacy import mark_data_withheld

PREVIEW_LINK = re.compile(r"!\[.*\]\(preview.gif\)\n\n")


def bundle_model(directory: Path) -> None:
    """Validate the model in `directory`, and replace the bundled one atomically.

    A model that has no data credit inherits that of the model that it replaces.
    """
    model = Pipeline.from_pretrained(directory).model
    if not (model.data.space.has_images and model.has_control):
        raise SmallFMError(f"Cannot bundle {directory}: it needs a decoder and a value network.")
    credit = model.credit or hub.read_json(hub.FASHION / hub.CONFIG)["credit"]
    names = [name for name in hub.FILES if name not in (hub.DATA, hub.PREVIEW)]
    with hub.replace_model_atomically(hub.FASHION) as staging:
        copy_files(hub.locate(directory).directory, staging, names)
        mark_data_withheld(staging)
        hub.write_json(
            staging / hub.CONFIG, hub.read_json(staging / hub.CONFIG) | {"credit": credit}
        )
        edit_card(staging, lambda card: PREVIEW_LINK.sub("", card))
        if not model.credit:
            edit_card(staging, lambda card: f"{card}\n{credit}\n")


def main() -> None:
    with report_errors():
        if len(sys.argv) != 2:
            raise SmallFMError("Usage: python -m scripts.bundle_model DIRECTORY")
        bundle_model(Path(sys.argv[1]))


if __name__ == "__main__":
    main()
