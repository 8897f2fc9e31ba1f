"""Executes a Dockerfile's instructions without a container engine, as an unprivileged user.

Paths under /home are mapped into a temporary directory. An unsupported instruction is an error.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from string import Template

# How this machine reaches its package index. Nothing else is inherited.
NETWORK_VARIABLES = re.compile(r"PIP_\w+|SSL_CERT_\w+|\w+_CA_BUNDLE|\w+_PROXY", re.IGNORECASE)
USERADD = re.compile(r"useradd --create-home --uid (\d+) (\w+)")
TORCH_ENTRIES = re.compile(r"(func)?torch(gen)?\b|nvidia|triton|cuda")


class DockerImage:
    """The result of the instructions, with the file system's root at `root`."""

    def __init__(self, root):
        self.root, self.working_directory = root, root
        self.uid, self.port, self.command = 0, None, None
        self.environment = {k: v for k, v in os.environ.items() if NETWORK_VARIABLES.fullmatch(k)}
        # A slim image has no compiler.
        self.environment |= {"PIP_ONLY_BINARY": ":all:", "LANG": "C.UTF-8"}
        root.chmod(0o755)

    def build(self, context):
        for line in (context / "Dockerfile").read_text(encoding="utf-8").splitlines():
            if line and not line.startswith("#"):
                self._execute(*line.split(maxsplit=1), context)

    def get_process_options(self):
        """Keywords for `subprocess`. Only root can change user, and others are unprivileged."""
        assert self.uid != 0, "USER must precede RUN and CMD"
        options = {"cwd": self.working_directory, "env": self.environment}
        if os.geteuid() == 0:
            options |= {"user": self.uid, "group": self.uid, "extra_groups": []}
        return options

    def _execute(self, instruction, argument, context):
        mapped = argument.replace("/home/", f"{self.root}/home/")
        match instruction:
            case "FROM":
                assert argument == "python:{}.{}-slim".format(*sys.version_info)
                (self.root / "bin").mkdir()
                (self.root / "bin" / "python").symlink_to(Path(sys.executable).resolve())
                self.environment["PATH"] = f"{self.root / 'bin'}:{os.defpath}"
            case "RUN" if account := USERADD.fullmatch(argument):
                # Only the home directory is created: the machine's accounts must not change.
                home = self.root / "home" / account[2]
                home.mkdir(parents=True, exist_ok=True)
                _set_owner(home, int(account[1]))
                self.environment["USER"] = account[2]
            case "RUN":
                options = self.get_process_options()
                result = subprocess.run(mapped, shell=True, capture_output=True, **options)
                assert result.returncode == 0, result.stderr.decode()
            case "USER":
                self.uid = int(argument)
            case "ENV":
                name, value = mapped.split("=", 1)
                self.environment[name] = Template(value).substitute(self.environment)
            case "WORKDIR":
                # Not given to USER: some builders create it as root.
                self.working_directory = Path(mapped)
                assert self.working_directory.is_relative_to(self.root)
                self.working_directory.mkdir(parents=True, exist_ok=True)
            case "COPY":
                owner, source, destination = shlex.split(argument)
                target = self.working_directory / (source if destination == "." else destination)
                copy = shutil.copytree if (context / source).is_dir() else shutil.copyfile
                copy(context / source, target)
                _set_owner(target, int(owner.removeprefix("--chown=")))
            case "EXPOSE":
                self.port = int(argument)
            case "CMD":
                self.command = json.loads(argument)
            case _:
                raise NotImplementedError(instruction)


def _set_owner(path, uid):
    """Change the owner of `path` and its subdirectories. Files may be hard links, so they stay."""
    if os.geteuid() == 0:
        for entry in (path, *(directory for directory, _, _ in path.walk())):
            os.chown(entry, uid, uid)
