import pytest

from smallfm.training import cli
from tests.support.helpers import run_command


@pytest.fixture
def table_path(tmp_path):
    (path := tmp_path / "t.csv").write_text("x,y\n0,0\n1,30\n")
    return path


def test_unscaled_points_outside_view_are_rejected(table_path):
    assert "within ±1.2" in run_command(cli.main, "inspect", table_path, "--scaling", "none")


def test_unknown_scaling_lists_choices(table_path):
    assert "each, alike, none" in run_command(cli.main, "inspect", table_path, "--scaling", "some")
