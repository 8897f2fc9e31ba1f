from smallfm.scenes.layouts import format_run_title, list_runs
from smallfm.scenes.scene import Scene

SCENE = Scene(lam=1.0, layout="versus", versus="look_ahead")


def test_a_baseline_is_titled_with_hyphens():
    assert format_run_title(list_runs(SCENE)[-1]) == "look-ahead, λ = 1"


def test_an_entry_keeps_its_name():
    (run,) = list_runs(SCENE, include_own_control=False)
    assert format_run_title(run) == "look_ahead, λ = 1"
