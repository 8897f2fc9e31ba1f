"""Access to the frame bundles in an exported player."""

import html
import json
import re

from tests.support.server import decode_json_blob


def read_bundles(document):
    """The distinct bundles that an HTML document preloads, with their arrays still packed."""
    settings = json.loads(html.unescape(re.search(r'data-settings="([^"]*)"', document)[1]))
    root_names = {name for roots in settings["views"].values() for name in roots.values()}
    return [decode_json_blob(settings["blobs"][name]) for name in root_names]
