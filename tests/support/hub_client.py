"""A user of the mock Hub: a subprocess with its own cache, which executes requests from stdin.

huggingface_hub reads its endpoint on import, so it cannot be redirected within the test process.
"""

import io
import json
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from unittest.mock import patch

import pytest

import smallfm
from smallfm.training import cli
from tests.support.helpers import ROOT, run_command
from tests.support.training import reduce_training_steps


class HubClient:
    def __init__(self, server, home, token=None, **variables):
        self.environment = {
            "HF_ENDPOINT": server.url,
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_TOKEN": token,
            "HF_HUB_DISABLE_XET": None,
            "HF_HUB_OFFLINE": None,
        } | variables

    def __enter__(self):
        environment = os.environ | self.environment
        self.process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            cwd=ROOT,
            env={name: value for name, value in environment.items() if value is not None},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def run(self, *arguments):
        """Run a `smallfm-train` command that must succeed, and return its output."""
        assert (error := self._send_request("command", arguments, {})) is None, error
        return self.output

    def run_failing(self, *arguments, **variables):
        """Run a `smallfm-train` command that must fail, and return its error message."""
        error = self._send_request("command", arguments, variables)
        assert error, self.output
        return error

    def load(self, *sources, **variables):
        """For each (source, options), return four samples or the error message."""
        return self._send_request("load", sources, variables)

    def _send_request(self, *request):
        print(json.dumps(request, default=str), file=self.process.stdin, flush=True)
        result, self.output = json.loads(self.process.stdout.readline())
        return result


def expect_samples(directory):
    """What `HubClient.load` must return for a repo that holds the model in `directory`."""
    return pytest.approx(_sample_points(directory).numpy(), abs=1e-5, rel=1e-5)


def _sample_points(source, **options):
    return smallfm.Pipeline.from_pretrained(source, **options).sample(4, 1, 1.0).points


def _try_load(source, options):
    try:
        points = _sample_points(source, **options)
        smallfm.ValueNet.from_pretrained(source, **options)
    except smallfm.SmallFMError as error:
        return str(error)
    return points.tolist()


def main():
    reduce_training_steps(pytest.MonkeyPatch())
    for action, arguments, variables in map(json.loads, sys.stdin):
        output = io.StringIO()
        with patch.dict(os.environ, variables), redirect_stdout(output), redirect_stderr(output):
            if action == "load":
                result = [_try_load(*source) for source in arguments]
            else:
                result = run_command(cli.main, *arguments)
        print(json.dumps([result, " ".join(output.getvalue().split())]), flush=True)


if __name__ == "__main__":
    main()
