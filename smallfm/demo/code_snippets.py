"""The shell options and Python arguments that reproduce a scene."""

import shlex
from dataclasses import asdict

from smallfm.scenes.scene import Scene

OPTION_FORMATS = {"size": "{0[0]}x{0[1]}", "versus": "{0[0]}"}


def format_code_snippets(scene: Scene, source: dict[str, str]) -> dict[str, str]:
    """Return the arguments of `smallfm render`, `from_pretrained` and `animate`, as text.

    `source` names the model. Fields of `scene` that have their default value are omitted.
    """
    overrides = {
        name: value for name, value in asdict(scene).items() if value != getattr(Scene, name)
    }
    options = []
    for name, value in (source | overrides).items():
        options.append(f"--{name}")
        if value is not True:
            options.append(OPTION_FORMATS.get(name, "{}").format(value))
    load_arguments = (
        repr(value) if name == "model" else f"{name}={value!r}" for name, value in source.items()
    )
    return {
        "shell": shlex.join(options),
        "loading": ", ".join(load_arguments),
        "python": ", ".join(f"{name}={value!r}" for name, value in overrides.items()),
    }
