"""Config keys, tensor names and fingerprints are stored in model directories, so they are fixed."""

import json

import pytest

from smallfm import hub
from smallfm.networks.decoder import Decoder
from smallfm.networks.flows import BaseFlowNetwork, ConditionalFlowNetwork
from smallfm.networks.value import ValueConfig, ValueNetwork
from tests.support.helpers import FORMAT_1, edit_json, expect_error, read_visible_files

SAVED_NETWORKS = [
    (BaseFlowNetwork, FORMAT_1 / "base", "21c82d32b410ea93"),
    (ConditionalFlowNetwork, FORMAT_1 / "conditional", "59a17b6d26cdbe6b"),
    (ConditionalFlowNetwork, FORMAT_1 / "distilled", "cc670fc465e64da5"),
    (ValueNetwork, FORMAT_1 / "value", "fbed51aae541c93b"),
]


@pytest.mark.parametrize(("network_type", "directory", "fingerprint"), SAVED_NETWORKS)
def test_fingerprint_of_a_format_1_network_is_unchanged(network_type, directory, fingerprint):
    assert network_type.read(directory).compute_fingerprint() == fingerprint


@pytest.mark.parametrize(
    ("network_type", "directory"),
    [*(entry[:2] for entry in SAVED_NETWORKS), (Decoder, hub.FASHION / hub.DECODER)],
)
def test_saved_network_is_rewritten_byte_for_byte(network_type, directory, tmp_path):
    network_type.read(directory).write(tmp_path)
    assert read_visible_files(tmp_path) == read_visible_files(directory)


def test_missing_aliased_key_is_reported_by_its_stored_name(tmp_path):
    BaseFlowNetwork().write(tmp_path)
    edit_json(tmp_path / hub.CONFIG, lambda config: config["shape"].pop("waves"))
    with expect_error("'waves' is missing"):
        BaseFlowNetwork.read(tmp_path)


def test_method_name_is_stored_with_hyphens(tmp_path):
    hub.write_config(tmp_path / hub.CONFIG, ValueConfig(method="vgg_flow"))
    assert json.loads((tmp_path / hub.CONFIG).read_text())["method"] == "vgg-flow"
