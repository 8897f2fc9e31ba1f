"""The model directory format: locating, validating, reading and writing. It imports no network."""

from smallfm.hub.layout import (
    CARD,
    CONFIG,
    DATA,
    DECODER,
    FILES,
    HISTORY,
    PREVIEW,
    REWARD,
    WEIGHTS,
    has_network,
    has_smallfm_config,
    read_config,
    read_json,
    read_tensors,
    write_config,
    write_json,
    write_tensors,
)
from smallfm.hub.saving import (
    check_replaceable,
    copy_card_if_current,
    copy_model,
    replace_model_atomically,
)
from smallfm.hub.source import BUNDLED, FASHION, Snapshot, Source, locate
from smallfm.hub.stages import STAGES
