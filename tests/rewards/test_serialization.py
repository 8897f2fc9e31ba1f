"""A user's function is saved as a table or a signature, under the matching type tag."""

import pytest
import torch
from torch.testing import assert_close

from smallfm import Pipeline, from_arrays, hub
from smallfm.flow.noise import sample_normal
from smallfm.model.model import Model
from smallfm.model.storage import write_model
from smallfm.rewards.callable import CallableReward
from tests.support.helpers import edit_json


@pytest.mark.parametrize(("dim", "tag"), [(2, "table"), (3, "unsaved")])
@pytest.mark.parametrize("is_tagged", [True, False])
def test_function_reward_round_trip(dim, tag, is_tagged, tmp_path):
    data = from_arrays(sample_normal(20, dim, 0))
    reward = CallableReward(lambda x: x[:, 0], data)
    write_model(Model(data, reward), tmp_path)
    assert hub.read_json(tmp_path / hub.CONFIG)["reward_type"] == tag
    if not is_tagged:
        edit_json(tmp_path / hub.CONFIG, lambda config: config.pop("reward_type"))
    loaded = Pipeline.from_pretrained(tmp_path).model.reward
    assert loaded.is_available == (tag == "table")
    assert_close(torch.tensor(loaded.bounds), torch.tensor(reward.bounds))


def test_signature_is_stored_as_bounds_and_values(tmp_path):
    data = from_arrays(sample_normal(20, 3, 0))
    write_model(Model(data, CallableReward(lambda x: x[:, 0], data)), tmp_path)
    signature = hub.read_json(tmp_path / hub.CONFIG)["reward"]
    assert {key: len(value) for key, value in signature.items()} == {"bounds": 2, "values": 32}
