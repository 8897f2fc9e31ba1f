"""Resizing, orientation, transparency and pixel ranges of images."""

import struct

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image, ImageOps, PngImagePlugin

from smallfm.data.images import read_images
from tests.support.helpers import expect_error
from tests.support.image_files import GREY, IMAGE_COUNT, has_pixels, write_images, write_npz


def test_rgb_images_with_equal_channels_are_read_as_grey(tmp_path):
    assert has_pixels(read_images(write_images(tmp_path, np.stack([GREY] * 3, axis=-1))), GREY)


def test_images_are_cropped_to_the_median_aspect_ratio(tmp_path):
    wide = np.zeros((50, 300), np.uint8)
    wide[:, 90:210] = 200
    images = read_images(
        write_images(tmp_path, [wide] + [np.zeros((100, 200), np.uint8)] * IMAGE_COUNT)
    )
    assert images.pixels.shape[1:] == (1, 32, 64) and (images.pixels[0] == 200).all()
    assert images.notes == ["Resized 21 of the images to 64 × 32, and cropped 1 to that shape."]


def test_large_arrays_are_downscaled(tmp_path):
    images = read_images(write_npz(tmp_path, faces=GREY.repeat(16, axis=1).repeat(8, axis=2)))
    assert images.pixels.shape == (IMAGE_COUNT, 1, 64, 48) and images.classes == ()


@pytest.mark.parametrize("suffix", [".png", ".tiff", ".jpg", ".webp"])
def test_exif_rotation_is_applied(tmp_path, suffix):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = 6
    options = {".jpg": {"quality": 100}, ".webp": {"lossless": True}}.get(suffix, {})
    images = read_images(
        write_images(tmp_path, np.rot90(GREY, axes=(1, 2)), suffix, exif=tags, **options)
    )
    assert (images.pixels[:, 0] - torch.tensor(GREY).int()).abs().max() <= 2


def test_exif_rotation_is_applied_despite_a_malformed_tag(tmp_path):
    orientation = struct.pack("<HHII", ExifTags.Base.Orientation, 3, 1, 6)
    resolution = struct.pack("<HHI4s", ExifTags.Base.XResolution, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + orientation + resolution + bytes(4)
    write_images(tmp_path, np.rot90(GREY, axes=(1, 2)), ".jpg", exif=exif, quality=100)
    assert (read_images(tmp_path).pixels[:, 0] - torch.tensor(GREY).int()).abs().max() <= 2


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation_matches_pillow(tmp_path, orientation, suffix):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    expected = []
    for path in sorted(write_images(tmp_path / "reference", exif=tags).iterdir()):
        with Image.open(path) as image:
            expected.append(np.asarray(ImageOps.exif_transpose(image)))
    images = read_images(write_images(tmp_path / "set", GREY, suffix, exif=tags))
    assert has_pixels(images, np.stack(expected))


def test_xmp_orientation_is_applied_without_cropping(tmp_path):
    metadata = PngImagePlugin.PngInfo()
    metadata.add_itxt("XML:com.adobe.xmp", '<rdf:Description tiff:Orientation="6"/>')
    write_images(tmp_path, np.rot90(GREY, axes=(1, 2)), pnginfo=metadata)
    assert has_pixels(read_images(tmp_path), GREY)


@pytest.mark.parametrize(("foreground", "background"), [(0, 255), (255, 0)])
def test_transparency_is_filled_with_a_contrasting_background(tmp_path, foreground, background):
    mask = GREY > 127
    layers = np.stack([np.full_like(GREY, foreground), 255 * mask.astype(np.uint8)], axis=-1)
    assert has_pixels(
        read_images(write_images(tmp_path, layers)),
        np.where(mask, foreground, background).astype("u1"),
    )


@pytest.mark.parametrize(
    ("levels", "alpha", "background"),
    [
        ([0] * 19 + [255], 255, 128),
        ([255] * 19 + [0], 255, 128),
        ([0] * 18 + [128, 255], 255, 192),
        ([90] * 19 + [255], 255, 0),
        ([255] * 20, 100, 0),
    ],
)
def test_background_contrasts_with_every_icon(tmp_path, levels, alpha, background):
    icons = np.zeros((IMAGE_COUNT, 8, 8, 2), np.uint8)
    icons[:, 2:6, 2:6, 0] = np.array(levels)[:, None, None]
    icons[:, 2:6, 2:6, 1] = alpha
    for path in (write_images(tmp_path / "files", icons), write_npz(tmp_path, images=icons)):
        pixels = read_images(path).pixels[:, 0].int()
        assert (pixels[:, 0, 0] == background).all()
        assert (pixels[:, 3, 3] - background).abs().min() >= 60


def test_outlines_hidden_by_the_background_are_counted(tmp_path):
    icons = np.zeros((IMAGE_COUNT, 8, 8, 2), np.uint8)
    icons[:, 2:6, 2:6, 0] = np.array([0, 64, 128, 192, 255] * 4)[:, None, None]
    icons[:, 2:6, 2:6, 1] = 255
    assert "outline in 4 of the images" in read_images(write_images(tmp_path, icons)).notes[0]


@pytest.mark.parametrize("suffix", [".png", ".gif"])
def test_palette_transparency_is_applied(tmp_path, suffix):
    indices = GREY % 3
    for k, array in enumerate(indices):
        image = Image.fromarray(array)
        image.putpalette([0, 0, 0, 200, 0, 0, 0, 0, 200])
        image.save(tmp_path / f"{k:03}{suffix}", transparency=0)
    expected = np.array([[255, 255, 255], [200, 0, 0], [0, 0, 200]], np.uint8)[indices]
    assert has_pixels(read_images(tmp_path), expected)


@pytest.mark.parametrize(("step", "suffix"), [(257, ".png"), (16, ".tif")])
def test_16_and_12_bit_images_keep_their_grey_levels(tmp_path, step, suffix):
    assert has_pixels(
        read_images(write_images(tmp_path, GREY.astype(np.uint16) * step, suffix)), GREY
    )


@pytest.mark.parametrize(
    ("convert", "suffix"),
    [
        (lambda pixels: pixels.astype("u2") * 257, ".png"),
        (lambda pixels: pixels.astype("u2") * 257, ".pgm"),
        (lambda pixels: (pixels.astype("u2") * 256).astype(">u2"), ".tif"),
        (lambda pixels: pixels.astype("i4"), ".tif"),
        (lambda pixels: pixels.astype("f4") / 255, ".tif"),
        (lambda pixels: pixels.astype("f4") / 127.5 - 1, ".tif"),
    ],
)
@pytest.mark.parametrize("divisor", [1, 2])
def test_high_bit_depths_give_the_same_pixels_as_8_bits(tmp_path, convert, suffix, divisor):
    bright, dark = GREY // divisor, GREY // 10
    write_images(tmp_path / "bright", convert(bright), suffix)
    write_images(tmp_path / "dark", convert(dark), suffix)
    expected = np.concatenate([bright, dark])
    assert has_pixels(read_images(tmp_path), expected)
    assert has_pixels(read_images(write_npz(tmp_path, images=convert(expected))), expected)


def test_each_storage_type_in_a_set_has_its_own_range(tmp_path):
    write_images(tmp_path / "bytes")
    write_images(tmp_path / "floats", GREY.astype("f4") / 255, ".tif")
    write_images(tmp_path / "words", GREY.astype("u2") * 257)
    assert has_pixels(read_images(tmp_path), np.tile(GREY, (3, 1, 1)))


def test_16_bit_white_is_zero_tiff_is_inverted(tmp_path):
    tags = {ExifTags.Base.PhotometricInterpretation: 0}
    write_images(tmp_path, GREY.astype("u2") * 257, ".tif", tiffinfo=tags)
    assert has_pixels(read_images(tmp_path), 255 - GREY)


@pytest.mark.parametrize("white", [1, 255])
@pytest.mark.parametrize("offset", [-4e-9, 1e-7, -1e-3])
def test_rounding_error_does_not_change_the_pixel_range(tmp_path, white, offset):
    for expected in (GREY, GREY // 2):
        pixels = (expected / 255 + offset) * white
        images = read_images(write_npz(tmp_path, images=pixels))
        assert has_pixels(images, expected)
        assert images.notes == [f"Read the pixel value 0 as black and {white} as white."]


@pytest.mark.parametrize(
    ("low", "high"), [(-0.05, 1), (-0.3, 0.9), (-0.5, 0.5), (0, 1.08), (-1.1, 1.1), (-9, 262)]
)
def test_ambiguous_pixel_range_raises(tmp_path, low, high):
    with expect_error(f"from {low} to {high}, .*Save them as uint8"):
        read_images(write_npz(tmp_path, images=low + GREY / 255 * (high - low)))


def test_dark_16_bit_set_is_ambiguous(tmp_path):
    with expect_error("may be dark 16-bit images"):
        read_images(write_images(tmp_path, GREY.astype("u2") * 12, ".png"))
