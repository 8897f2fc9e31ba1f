"""Images in IDX files and .npz archives."""

import gzip
import json

import numpy as np
import pytest

from smallfm.data import image_arrays
from smallfm.data.images import read_images
from tests.support.helpers import expect_error
from tests.support.image_files import (
    COLOUR,
    GREY,
    IMAGE_COUNT,
    LABELS,
    has_pixels,
    write_idx,
    write_npz,
)


@pytest.mark.parametrize(
    ("suffix_format", "encode"), [("-idx{}-ubyte.gz", gzip.compress), (".idx{}-ubyte", bytes)]
)
def test_idx_directory_gives_the_training_split_and_a_file_gives_its_own(
    tmp_path, suffix_format, encode
):
    for split, step in (("train", 1), ("t10k", -1)):
        file = write_idx(
            tmp_path / f"{split}-images{suffix_format.format(3)}", GREY[::step], encode
        )
        write_idx(tmp_path / f"{split}-labels{suffix_format.format(1)}", LABELS[::step], encode)
    training, test = read_images(tmp_path), read_images(file)
    assert has_pixels(training, GREY) and training.labels.tolist() == LABELS.tolist()
    assert has_pixels(test, GREY[::-1]) and test.labels.tolist() == LABELS[::-1].tolist()
    assert training.classes == ("0", "1")


def test_fashion_mnist_is_detected_by_its_labels(tmp_path):
    write_idx(tmp_path / "train-images-idx3-ubyte", np.full((IMAGE_COUNT, 28, 28), 9))
    labels = np.array([9, 0, 0, 3, 0, 2, 7, 2, 5, 5, 0, 9, 1, 4, 6, 8, 8, 8, 8, 8])
    write_idx(tmp_path / "train-labels-idx1-ubyte", labels)
    images = read_images(tmp_path)
    assert [images.classes[k] for k in images.labels[[0, 6]]] == ["Ankle boot", "Sneaker"]
    write_idx(tmp_path / "train-labels-idx1-ubyte", labels[::-1])
    assert read_images(tmp_path).classes == tuple("0123456789")


@pytest.mark.parametrize(("prefix", "axes"), [("emnist-letters", (0, 2, 1)), ("kmnist", (0, 1, 2))])
def test_only_emnist_is_transposed(tmp_path, prefix, axes):
    write_idx(tmp_path / f"{prefix}-train-images-idx3-ubyte", GREY.transpose(axes))
    write_idx(tmp_path / f"{prefix}-train-labels-idx1-ubyte", LABELS)
    images = read_images(tmp_path)
    assert has_pixels(images, GREY) and images.labels.tolist() == LABELS.tolist()


@pytest.mark.parametrize("encode", [bytes, gzip.compress])
def test_truncated_idx_file_is_named_in_the_error(tmp_path, encode):
    file = write_idx(tmp_path / "train-images-idx3-ubyte", GREY, encode)
    file.write_bytes(file.read_bytes()[:500])
    with expect_error(r"train-images-idx3-ubyte (does not match|cannot be)"):
        read_images(tmp_path)


def test_idx_file_with_a_wrong_checksum_raises(tmp_path):
    file = write_idx(tmp_path / "train-images-idx3-ubyte.gz", GREY, gzip.compress)
    content = bytearray(file.read_bytes())
    content[-8] ^= 1
    file.write_bytes(content)
    with expect_error("CRC"):
        read_images(file)


@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        ({"x_train": GREY, "y_train": LABELS, "x_test": GREY[:3]}, GREY),
        ({"images": COLOUR / 255, "labels": LABELS[:, None]}, COLOUR),
        ({"X": COLOUR.transpose(0, 3, 1, 2) / 127.5 - 1, "Y": np.eye(2)[LABELS]}, COLOUR),
        ({"arr_0": GREY[:, None].astype("f4"), "arr_1": LABELS.astype("S")}, GREY),
        (
            {"data": GREY[..., :8].reshape(-1, 64).astype(int), "target": 1.0 * LABELS},
            GREY[..., :8],
        ),
        ({"x": (GREY - 73.0) / 90, "y": LABELS}, GREY),
        ({"x": np.stack([GREY] * 3 + [0 * GREY + 255], axis=-1), "y": LABELS}, GREY),
    ],
)
def test_npz_key_names_and_axis_orders_are_detected(tmp_path, arrays, expected):
    images = read_images(write_npz(tmp_path, **arrays))
    assert has_pixels(images, expected) and images.name == "set"
    assert images.classes == ("0", "1") and images.labels.tolist() == LABELS.tolist()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": GREY.astype(object)}, "cannot be read.*pickle"),
        ({"a": GREY, "b": LABELS}, "holds a, b"),
        ({"images": GREY, "labels": LABELS[1:]}, r"20 images, and labels of shape \(19,\)"),
        ({"images": GREY[:, 0]}, r"not \(20, 12\)"),
        ({"images": np.where(np.arange(IMAGE_COUNT)[:, None, None] == 3, np.nan, GREY)}, "Image 3"),
        ({"images": GREY, "labels": ["long" * 60] * IMAGE_COUNT}, "200 characters"),
        ({"images": np.zeros((IMAGE_COUNT, 64, 64))}, "unpacks to more than"),
    ],
)
def test_invalid_npz_raises(tmp_path, monkeypatch, arrays, message):
    monkeypatch.setattr(image_arrays, "MAX_BYTES", 100_000)
    with expect_error(message):
        read_images(write_npz(tmp_path, **arrays))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": GREY, "data": GREY}, "holds images, data, .*np.savez"),
        ({"x": GREY, "y": LABELS, "labels": 1 - LABELS}, "holds x, y, labels, .*np.savez"),
        ({"images": np.zeros((32, 48, 3))}, "may have a channel axis"),
        ({"images": np.zeros((IMAGE_COUNT, 1, 64))}, "may have a channel axis"),
        ({"images": np.zeros((28, 28, 100))}, r"may be \(h, w, n\)"),
        ({"images": np.zeros((IMAGE_COUNT, 3, 4, 4))}, r"may be \(n, channels, h, w\)"),
        ({"images": np.stack([GREY] * 3 + [0 * GREY + 1], axis=-1)}, "largest alpha is 1 of 255"),
        ({"images": GREY, "labels": np.ones((IMAGE_COUNT, 3))}, "one one-hot row"),
    ],
)
def test_ambiguous_npz_raises(tmp_path, arrays, message):
    with expect_error(message):
        read_images(write_npz(tmp_path, **arrays))


def test_summary_has_class_counts_means_and_notes(tmp_path):
    pixels = np.full((IMAGE_COUNT, 8, 12), 51, np.uint8)
    pixels[:5] = 255
    labels = ["dog"] * 5 + ["cat"] * 15
    images = read_images(write_npz(tmp_path, images=pixels, labels=labels, extra=LABELS))
    assert json.loads(json.dumps(images.to_json())) == {
        "name": "set",
        "count": 20,
        "size": {"width": 12, "height": 8},
        "channels": 1,
        "mean": pytest.approx(0.4),
        "classes": {"dog": 5, "cat": 15},
        "class_means": pytest.approx({"dog": 1, "cat": 0.2}),
        "notes": ["Skipped these arrays of set.npz: extra."],
    }
    assert str(images).splitlines() == [
        "Read 20 grey images of 12 × 8 from set, with mean pixel value 0.400.",
        "2 classes: dog (5), cat (15).",
        "Skipped these arrays of set.npz: extra.",
    ]


def test_summary_of_unlabelled_images_has_no_classes(tmp_path):
    unlabelled = read_images(write_npz(tmp_path, images=GREY))
    assert unlabelled.to_json()["classes"] == {} and "No classes." in str(unlabelled)
