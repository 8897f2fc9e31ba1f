"""The upload limit applies to a workbook's compressed size."""

import base64

import numpy as np

from smallfm.demo import sketches
from tests.support.tables import ROWS_WITH_HEADER, create_workbook


def test_workbook_at_the_upload_limit_is_read(monkeypatch):
    content = create_workbook(
        cover=[["Survey"]], data=[["Survey", "of 2009"], [], *ROWS_WITH_HEADER]
    )
    monkeypatch.setattr(sketches, "MAX_UPLOAD_BYTES", len(content))
    response = sketches.describe_source({"table": base64.b64encode(content).decode()})
    assert "error" not in response
    assert [sketch["name"] for sketch in response["sketches"]] == [None, "0", "1", "2"]


def test_workbook_may_decompress_beyond_the_upload_limit(monkeypatch):
    values = np.random.default_rng(0).normal(size=(1_600, 8)).round(2)
    content = create_workbook(data=[list("xyabcdef"), *values.tolist()])
    monkeypatch.setattr(sketches, "MAX_UPLOAD_BYTES", len(content))
    rows = sketches.read_source({"table": base64.b64encode(content).decode()})
    assert rows.points.tolist() == values[:, :2].tolist()
