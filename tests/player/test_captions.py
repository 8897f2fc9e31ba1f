import pytest

from smallfm.player.captions import CaptionBuilder
from smallfm.player.views import parse_view
from smallfm.scenes.simulator import Simulator
from tests.support.server import VIEW


@pytest.fixture(scope="module")
def builder(pipe):
    return CaptionBuilder(Simulator(pipe.model))


@pytest.mark.parametrize(
    ("view", "lam", "expected", "unexpected"),
    [
        ({"compare": "rescaled"}, "1", "the same wind", "earns"),
        ({"compare": "rescaled"}, "0.8", "earns about as much", "less here"),
        ({"compare": "rescaled"}, "8", "earns less", "as much"),
        ({"compare": "soft"}, "10", "nudges", "piles"),
        ({"compare": "soft"}, "1", "piles most", "nudges"),
        ({"label": "-1"}, "0.03", "leave the data", "class"),
        ({"label": "6"}, "0.03", "leave the class", "nudges"),
    ],
)
def test_caption_describes_simulated_runs(builder, view, lam, expected, unexpected):
    caption = builder.build_caption(parse_view(builder.model, VIEW | view, lam))
    assert expected in caption
    assert unexpected not in caption
