"""Select the training images of a directory tree, and derive their labels."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from smallfm.core.errors import SmallFMError
from smallfm.data.formatting import format_truncated_list
from smallfm.data.image_batch import MIN_IMAGES

type RelativePath = tuple[str, ...]

# Each matches a whole word of a name, as in Training, seg_train, val2017 or testset.
TRAINING_SPLIT = re.compile(r"(?<![a-z])train(ing|val)?(set|data|images)?(?![a-z])")
OTHER_SPLIT = re.compile(
    r"(?<![a-z])(test(ing)?|val(id(ate|ation)?)?|eval(uation)?|dev|hold.?out|held.?out"
    r"|pred(ict(ion)?)?|unlabell?ed)(set|data|images)?(?![a-z])"
)


class ImageLayout(NamedTuple):
    """The training `images`, their `labels` if any, and the images of the other splits."""

    images: list[RelativePath]
    labels: list[str] | None
    held_out: list[RelativePath]


def resolve_layout(root: Path, images: list[RelativePath]) -> ImageLayout:
    """Select from `images`, which are relative to `root`. Raise if the layout is ambiguous."""
    held_out: list[RelativePath] = []
    depth = 0
    while True:
        directory = root.joinpath(*images[0][:depth])
        direct = [image for image in images if len(image) == depth + 1]
        images = [image for image in images if len(image) > depth + 1]
        # Too few images to train on are a cover or a contact sheet beside the dataset.
        if min(len(direct), len(images)) >= MIN_IMAGES:
            subdirectories = format_truncated_list(_list_names(images, depth))
            raise SmallFMError(
                f"{directory} has {len(direct):,} images of its own and {len(images):,} in"
                f" subdirectories ({subdirectories}). Give the subdirectory to train on, or move"
                " its own images into a subdirectory."
            )
        if len(direct) >= len(images):
            return ImageLayout(direct, None, held_out)
        names = _list_names(images, depth)
        if split := _find_training_split(names):
            held_out += [image for image in images if image[depth] != split]
            images = [image for image in images if image[depth] == split]
        elif len(names) > 1:
            break
        depth += 1

    # Each class may hold its own splits, as in cat/train and cat/test.
    nested = [image for image in images if len(image) > depth + 2]
    split = _find_training_split(_list_names(nested, depth + 1))
    training = [image for image in nested if image[depth + 1] == split]
    if _list_names(training, depth) == names:
        held_out += [image for image in nested if image[depth + 1] != split]
        images = nested = training
    _check_class_directories(directory, names, {image[depth : depth + 2] for image in nested})
    return ImageLayout(images, [image[depth] for image in images], held_out)


def _list_names(images: list[RelativePath], depth: int) -> list[str]:
    return sorted({image[depth] for image in images})


def _filter_names(pattern: re.Pattern[str], names: Collection[str]) -> list[str]:
    """The `names` that match `pattern`, with a word break inside camel case such as trainA."""
    return [
        name for name in names if pattern.search(re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower())
    ]


def _find_training_split(names: list[str]) -> str | None:
    """The training split, if all `names` are splits and exactly one is for training."""
    others = _filter_names(OTHER_SPLIT, names)
    remaining = [name for name in names if name not in others]
    if len(remaining) == 1 and _filter_names(TRAINING_SPLIT, remaining):
        return remaining[0]
    return None


def _check_class_directories(directory: Path, names: list[str], nested: set[RelativePath]) -> None:
    """Raise if `names` may be splits. `nested` has a (name, subdirectory) for each one in them."""
    training, others = _filter_names(TRAINING_SPLIT, names), _filter_names(OTHER_SPLIT, names)
    splits = {*training, *others}
    inner_counts = Counter(sorted(inner for _, inner in nested))
    outer_counts = Counter(sorted(name for name, _ in nested))
    example = (training or [name for name, _ in outer_counts.most_common()] or names)[0]
    remedy = "move each one's images out of its subdirectories"
    # One such name may be a class: a train among vehicles, or valid beside invalid.
    if (others and len(splits) > 1) or splits & outer_counts.keys():
        cause, remedy = "are named like splits", f"rename {format_truncated_list(sorted(splits))}"
    elif len(inner_counts) > 1 and max(inner_counts.values()) > 1:
        cause = f"have subdirectories in common, such as {inner_counts.most_common(1)[0][0]}"
    elif len(outer_counts) < len(names) and outer_counts[example] > 1:
        cause = "have several subdirectories of images, and others have none"
    else:
        return
    raise SmallFMError(
        f"The subdirectories of {directory} ({format_truncated_list(names)}) may be splits or"
        f" classes: some {cause}. Give the directory to train on, such as {directory / example}."
        f" If they are the classes, {remedy}."
    )
