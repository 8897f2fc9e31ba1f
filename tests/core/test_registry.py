import importlib

import pytest

from smallfm.core.registry import METHODS, get_method, register_method
from tests.support.helpers import expect_error


@pytest.mark.parametrize("name", METHODS)
def test_underscores_and_hyphens_select_the_same_method(name):
    assert "_" not in name
    assert get_method(name.replace("-", "_")) is METHODS[name]


def test_every_method_has_an_implementation():
    for module in ("control.guidance", "training.methods", "training.baselines"):
        importlib.import_module(f"smallfm.{module}")
    assert all(callable(method.implementation) for method in METHODS.values())


def test_a_method_of_another_kind_is_refused():
    with expect_error("method must be one of dual-pinn, grid.*not 'smc'"):
        get_method("smc", "value")


def test_each_method_names_its_objective():
    objectives = {name: METHODS[name].objective for name in ("grid", "denoised", "smc")}
    assert objectives == {"grid": "J", "denoised": "J", "smc": "tilted"}


def test_a_second_implementation_is_refused():
    importlib.import_module("smallfm.control.guidance")
    with pytest.raises(ValueError, match="already has an implementation"):
        register_method("denoised")(lambda *_: None)
