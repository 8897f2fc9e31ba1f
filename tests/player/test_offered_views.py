import pytest

from smallfm import Pipeline
from smallfm.player import views
from smallfm.player.captions import CaptionBuilder
from smallfm.scenes.simulator import Simulator
from tests.support.gaussians import create_gaussian_pipeline


@pytest.mark.parametrize(
    ("comparison", "stop", "step_count"), [("look-ahead", "1", 48), ("rescaled", "0.03", 768)]
)
@pytest.mark.integration
def test_the_stiffest_comparisons_give_a_figure(pipe, comparison, stop, step_count):
    scene = views.parse_view(pipe.model, {"label": "3", "compare": comparison}, stop)
    builder = CaptionBuilder(Simulator(pipe.model))
    assert builder.pack_scene(scene).blobs
    assert f"each of {step_count} steps" in builder.build_caption(scene)


def test_a_model_is_offered_only_comparisons_that_it_can_draw(pipe):
    fashion = Pipeline.from_pretrained("fashion").model
    assert views.list_comparisons(pipe.model) == views.COMPARISONS
    assert views.COMPARISONS.keys() - views.list_comparisons(fashion) == {"soft", "messages"}


def test_the_smallest_temperature_is_usable():
    pipe = create_gaussian_pipeline(lambda x: (-(x - 1.2).square().sum(dim=1) / 0.2).exp())
    alpha = float(views.list_temperatures(pipe.model)[0])
    assert alpha > views.RELATIVE_TEMPERATURES[0] * pipe.model.reward.span
    assert pipe.sample(8, alpha=alpha, steps=24).points.isfinite().all()
