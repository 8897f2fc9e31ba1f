"""Classes, splits and limits of image directories."""

import numpy as np
import pytest
from PIL import Image

from smallfm.data import image_batch, image_directories
from smallfm.data.images import read_images
from tests.support.helpers import expect_error
from tests.support.image_files import COLOUR, GREY, IMAGE_COUNT, has_pixels, write_images


def write_tree(root, *directories):
    for directory in directories:
        write_images(root / directory)
    return root


def test_subdirectories_are_classes_and_skipped_files_are_listed(tmp_path):
    write_images(tmp_path / "10", COLOUR[:12], ".PNG")
    write_images(tmp_path / "9" / "deeper", COLOUR[12:], ".Bmp")
    write_images(tmp_path, COLOUR[:1])
    for skipped_file in ("9/._000.png", "10/Thumbs.db"):
        (tmp_path / skipped_file).write_text("not an image")
    images = read_images(tmp_path)
    assert has_pixels(images, COLOUR) and images.name == tmp_path.name
    assert images.classes == ("9", "10") and images.labels.tolist() == [1] * 12 + [0] * 8
    assert images.notes == ["Skipped 3 other files: 000.png, 10/Thumbs.db, 9/._000.png."]


def test_flat_directory_has_no_classes(tmp_path):
    images = read_images(write_images(tmp_path))
    assert images.classes == () and not images.labels.any()


def test_skipped_split_is_named_in_the_notes(tmp_path):
    write_images(tmp_path / "pets" / "train" / "cat", GREY[:10])
    write_images(tmp_path / "pets" / "train" / "dog", GREY[10:])
    write_images(tmp_path / "pets" / "test" / "cat")
    images = read_images(tmp_path)
    assert has_pixels(images, GREY) and images.classes == ("cat", "dog")
    assert images.notes == [
        "Read only the training split, and skipped the images in pets/test/cat."
    ]


@pytest.mark.parametrize(
    ("training", "other"),
    [
        ("train/{}", "test/{}"),
        ("train/{}", "eval/{}"),
        ("Training/{}", "HoldOut/{}"),
        ("seg_train/seg_train/{}", "seg_test/seg_test/{}"),
        ("pets/train2017/{}", "pets/val2017/{}"),
        ("trainSet/{}", "testset"),
        ("{}/train", "{}/test"),
    ],
)
@pytest.mark.parametrize("extra", ["cover.png", "checkpoints", "logs/run.txt"])
def test_only_the_training_split_is_read(tmp_path, training, other, extra):
    for name, pixels in (("cat", GREY[:10]), ("dog", GREY[10:])):
        write_images(tmp_path / training.format(name), pixels)
        write_images(tmp_path / other.format(name), GREY[:3])
    if extra == "cover.png":
        Image.fromarray(GREY[0]).save(tmp_path / extra)
    else:
        (tmp_path / extra.split("/")[0]).mkdir()
        (tmp_path / extra).touch()
    images = read_images(tmp_path)
    assert images.classes == ("cat", "dog") and has_pixels(images, GREY)
    assert images.notes[0].startswith("Read only the training split")


@pytest.mark.parametrize(
    ("directories", "suggestion"),
    [
        (["train/cat", "train/dog", "extra/cat"], "train"),
        (["train/cat", "train/dog", "samples"], "train"),
        (["train", "test", "samples"], "train"),
        (["trainA", "trainB", "testA", "testB"], "trainA"),
        (["test", "val"], "test"),
        (["docs", "images/cat", "images/dog"], "images"),
        (["fold1/cat", "fold1/dog", "fold2/cat", "fold2/dog"], "fold1"),
    ],
)
def test_ambiguous_splits_raise_and_suggest_a_readable_directory(tmp_path, directories, suggestion):
    with expect_error("splits or classes") as raised:
        read_images(write_tree(tmp_path, *directories))
    assert f"such as {tmp_path / suggestion}." in str(raised.value)
    assert read_images(tmp_path / suggestion).classes in ((), ("cat", "dog"))


@pytest.mark.parametrize(
    "directories",
    [
        ["car", "train"],
        ["bullet_train", "freight_train"],
        ["invalid", "valid"],
        ["contest", "trainers"],
        ["cat/images", "dog/images"],
        ["cat/siamese", "dog/beagle"],
    ],
)
def test_classes_that_resemble_splits_are_classes(tmp_path, directories):
    expected = tuple(directory.split("/")[0] for directory in directories)
    assert read_images(write_tree(tmp_path, *directories)).classes == expected


def test_images_in_both_a_directory_and_its_subdirectories_raise(tmp_path):
    with expect_error(r"20 images of its own and 40 in .*\(cat, dog\)"):
        read_images(write_tree(tmp_path, ".", "cat", "dog"))


def test_symbolic_links_are_followed_except_in_cycles(tmp_path):
    write_tree(tmp_path, "train/cat", "train/dog")
    (tmp_path / "test").symlink_to(tmp_path / "train")
    (tmp_path / "train" / "cycle").symlink_to(tmp_path)
    images = read_images(tmp_path)
    assert images.to_json()["classes"] == {"cat": IMAGE_COUNT, "dog": IMAGE_COUNT}
    assert images.notes[0].endswith("test/cat, test/dog.")


def test_directory_without_images_raises(tmp_path):
    with expect_error("has no images"):
        read_images(tmp_path)


@pytest.mark.parametrize(
    ("file_count", "max_images", "message"),
    [
        (65, 100_000, "65 classes, and the limit is 64"),
        (1, 100_000, r"from 16 to 100,000 images.* has 1\."),
        (65, 64, "has 65"),
    ],
)
def test_limits_are_checked_before_any_image_is_opened(
    tmp_path, monkeypatch, file_count, max_images, message
):
    monkeypatch.setattr(image_batch, "MAX_IMAGES", max_images)
    for index in range(file_count):
        (tmp_path / str(index)).mkdir()
        (tmp_path / str(index) / "empty.png").touch()
    with expect_error(message):
        read_images(tmp_path)


@pytest.mark.parametrize("byte_count", [0, 80])
def test_truncated_image_is_named_in_the_error(tmp_path, byte_count):
    broken = write_images(tmp_path) / "007.png"
    broken.write_bytes(broken.read_bytes()[:byte_count])
    with expect_error(r"007\.png is broken"):
        read_images(tmp_path)


def test_oversized_image_is_named_in_the_error(tmp_path, monkeypatch):
    monkeypatch.setattr(image_directories, "MAX_PIXELS", 95)
    with expect_error(r"000\.png has more than 95 pixels"):
        read_images(write_images(tmp_path))


def test_image_with_nan_is_named_in_the_error(tmp_path):
    pixels = GREY.astype("f4")
    pixels[3, 2, 2] = np.nan
    with expect_error(r"003\.tif holds NaN"):
        read_images(write_images(tmp_path, pixels, ".tif"))
