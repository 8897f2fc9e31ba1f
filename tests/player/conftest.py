import pytest

from smallfm import Pipeline
from tests.support.helpers import FORMAT_1


@pytest.fixture(scope="package")
def small_pipe():
    return Pipeline.from_pretrained(FORMAT_1)
