"""The model card's text."""

from dataclasses import replace

from smallfm.evaluation import trials
from smallfm.training.publishing.card import CardConfig, escape_markdown, render_card

SMALL_CARD = CardConfig(off_class_particle_count=16, relative_lams=(1.0,), total_particle_count=64)


def test_card_has_no_numbers_for_a_run_that_did_not_converge(pipe, monkeypatch):
    monkeypatch.setattr(trials, "try_integrate", lambda *_: None)
    assert "| 1 | not converged |" in render_card(pipe.model, SMALL_CARD)


def test_card_shows_the_data_credit(pipe):
    model = replace(pipe.model, control=None, credit="Data by A. Author.")
    assert "\nData by A. Author.\n" in render_card(model, SMALL_CARD)


def test_escape_markdown_neutralizes_markup_and_line_breaks():
    assert escape_markdown("<b>a|\nb") == "&#60;b&#62;a&#124; b"
