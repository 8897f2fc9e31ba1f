"""A path that a notebook displays as the figure in its file."""

import base64
import mimetypes
from pathlib import Path
from typing import Any

from smallfm.player.notebook import wrap_in_iframe


class FigurePath(Path):
    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        mime_type = mimetypes.guess_type(self.name)[0]
        if not self.is_file() or mime_type is None:
            return {}
        if mime_type == "text/html":
            return {mime_type: wrap_in_iframe(self.read_text(encoding="utf-8"))}
        content = base64.b64encode(self.read_bytes()).decode()
        if mime_type in ("image/png", "application/pdf"):
            return {mime_type: content}
        attributes = f'src="data:{mime_type};base64,{content}" style="max-width: 100%"'
        if mime_type == "video/mp4":
            return {"text/html": f"<video {attributes} autoplay loop muted controls></video>"}
        return {"text/html": f'<img {attributes} alt="smallfm">'}
