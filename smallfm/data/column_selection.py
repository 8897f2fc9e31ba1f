"""Select a table's coordinate columns and its label column."""

import re
from collections.abc import Sequence

from smallfm.core.errors import SmallFMError
from smallfm.data.ambiguity import AmbiguousTableError
from smallfm.data.dataset import MAX_CLASSES
from smallfm.data.sheet import Sheet
from smallfm.data.table_cells import fold_name

LABEL_NAMES = ("label", "class")
CLASS_WORDS = ("species", "category", "group", "kind", "type", "cluster", "target")
# For a column with no name, pandas writes "Unnamed: 0" and R's readr "...1".
UNNAMED = re.compile(r"(unnamed: [\d.]+|\.\.\.\d+)?")
PLACEHOLDER_NAMES = ("x", "x1", "v1", "column1")  # R's and Excel's names for an unnamed column
CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
INDEX_NAME = re.compile(r"(.* )?id|index|idx|level \d|row ?(id|name|number)s?")
KEY_NAME = re.compile(r"\b(id|index|number|no|nr|row)\W*$")
MIN_DISTINCT_MEASUREMENTS = 6
MIN_LABELLED_FRACTION = 0.5
EVERY_COLUMN = "*"
MAX_DIMENSIONS = 1_024


def select_axes(sheet: Sheet, x: str | None, y: str | None, label: str | None) -> list[int]:
    """Select the named columns, those called x and y, or the only numeric ones."""
    folded_names = list(map(fold_name, sheet.header_names))
    axes = {
        key: sheet.find_column(name, key) for key, name in (("x", x), ("y", y)) if name is not None
    }
    for key in "xy":
        if key not in axes and key in folded_names and folded_names.index(key) not in axes.values():
            axes[key] = sheet.find_column(key, key)
    if missing_keys := [key for key in "xy" if key not in axes]:
        unused = [index for index in _list_candidates(sheet, label) if index not in axes.values()]
        candidates = [index for index in unused if sheet.profiles[index].is_numeric]
        if len(candidates) < len(missing_keys):
            # Dates and units are selected so that the parser's error names them.
            candidates = [index for index in unused if sheet.profiles[index].is_quantitative]
        if len(candidates) != len(missing_keys):
            options = ", ".join(f"--{key}" for key in missing_keys)
            question = f"Say which columns of {sheet.title} are x and y ({options})."
            question += f" Its columns: {sheet.format_names()}."
            raise SmallFMError(question, missing_keys[0])
        axes.update(zip(missing_keys, candidates, strict=True))
    if axes["x"] == axes["y"]:
        raise SmallFMError(
            f"x and y must be two different columns, but both are {sheet.format_name(axes['x'])}."
        )
    return [axes["x"], axes["y"]]


def select_columns(sheet: Sheet, names: Sequence[str], label: str | None) -> list[int]:
    """Select the named columns, or for EVERY_COLUMN the numeric ones that are not an index."""
    if list(names) == [EVERY_COLUMN]:
        candidates = _list_candidates(sheet, label)
        axes = [index for index in candidates if sheet.profiles[index].is_numeric]
        has_no_real_name = not sheet.has_header or fold_name(sheet.names[0]) in PLACEHOLDER_NAMES
        if has_no_real_name and axes[:1] == [0] and sheet.profiles[0].is_row_counter:
            first, *others = (sheet.names[index] for index in axes)
            raise AmbiguousTableError(
                f"The first column of {sheet.title}, {sheet.format_name(0)}, counts the rows.",
                "columns",
                [(others, "it is an index"), ([first, *others], "it is a dimension")],
            )
    else:
        axes = [sheet.find_column(name, "columns") for name in names]
    if not 1 <= len(set(axes)) == len(axes) <= MAX_DIMENSIONS:
        raise SmallFMError(
            f"Give 1 to {MAX_DIMENSIONS} different columns of: {sheet.format_names()}."
        )
    return axes


def select_label(
    sheet: Sheet, axes: list[int], label: str | None, raise_if_ambiguous: bool
) -> tuple[int | None, list[str]]:
    """Return the label column's index or None, and notes for the user."""
    if label is not None:
        return sheet.find_column(label, "label") if label else None, []
    unused = [index for index, name in enumerate(sheet.names) if name and index not in axes]
    candidates = [index for index in unused if _is_named_label(sheet, index)]
    candidates = candidates or [index for index in unused if _is_categorical(sheet, index)]
    if len(candidates) == 1:
        return candidates[0], []
    if candidates and raise_if_ambiguous:
        raise AmbiguousTableError(
            f"Say which column of {sheet.title} is the label: {sheet.format_names(candidates)}.",
            "label",
            [*sheet.list_choices(candidates), ("", "no labels")],
        )
    note = f"No labels were read. --label takes one of: {sheet.format_names(unused)}."
    return None, [note] if unused else []


def describe_omitted_columns(sheet: Sheet, selected: Sequence[int | None]) -> list[str]:
    """Return a note that names each column that is not `selected`, with the reason."""
    descriptions = [
        f"{sheet.format_name(index)} ({_describe_omission(sheet, index)})"
        for index, name in enumerate(sheet.names)
        if index not in selected and (name or sheet.profiles[index].nonempty_count)
    ]
    return [f"Left out columns: {', '.join(descriptions)}."] if descriptions else []


def list_numeric_columns(sheet: Sheet) -> list[str]:
    """List the names of the columns that could be x or y."""
    pairs = zip(sheet.names, sheet.profiles, strict=True)
    return [name for name, profile in pairs if name and profile.is_numeric]


def suggest_columns(sheet: Sheet) -> tuple[str, str, str]:
    """Suggest x, y and the label ("" for none), for a user who can see and change them."""

    def rank_as_axis(index: int) -> tuple[bool, ...]:
        name, profile = fold_name(sheet.names[index]), sheet.profiles[index]
        is_key = _is_named_label(sheet, index) or _is_index(sheet, index) or KEY_NAME.search(name)
        min_value_count = min(profile.nonempty_count, MIN_DISTINCT_MEASUREMENTS)
        has_few_values = len(profile.distinct_values) < min_value_count
        return name not in ("x", "y"), bool(is_key), has_few_values, profile.is_row_counter

    def rank_as_label(index: int) -> tuple[bool, ...]:
        name = fold_name(sheet.names[index])
        is_constant = len(sheet.profiles[index].distinct_values) < 2
        return name not in LABEL_NAMES, name not in CLASS_WORDS, is_constant

    named = [index for index, name in enumerate(sheet.names) if name]
    numeric = [index for index in named if sheet.profiles[index].is_numeric]
    if len(axes := sorted(sorted(numeric, key=rank_as_axis)[:2])) < 2:
        raise SmallFMError(
            f"{sheet.title} needs two columns of numbers. It has: {sheet.format_names()}."
        )
    x, y = (sheet.names[index] for index in axes)
    if fold_name(x) == "y" or fold_name(y) == "x":
        x, y = y, x
    labels = [
        index
        for index in named
        if index not in axes
        and (
            fold_name(sheet.names[index]) in LABEL_NAMES + CLASS_WORDS
            or _is_categorical(sheet, index)
        )
    ]
    return x, y, sheet.names[min(labels, key=rank_as_label)] if labels else ""


def _list_candidates(sheet: Sheet, label: str | None) -> list[int]:
    """List the columns that are neither a label nor an index."""
    label_column = sheet.find_column(label, "label") if label else None
    return [
        index
        for index in range(len(sheet.names))
        if not (index == label_column or _is_named_label(sheet, index) or _is_index(sheet, index))
    ]


def _is_named_label(sheet: Sheet, column: int) -> bool:
    return fold_name(sheet.header_names[column]) in LABEL_NAMES


def _is_index(sheet: Sheet, column: int) -> bool:
    """Whether the column has no name, or identifies rows by both its name and its values."""
    name = fold_name(CAMEL_CASE_BOUNDARY.sub(" ", sheet.header_names[column]))
    profile = sheet.profiles[column]
    return bool(
        UNNAMED.fullmatch(name)
        or (INDEX_NAME.fullmatch(name) and profile.is_integer)
        or (KEY_NAME.search(name) and profile.is_row_counter)
    )


def _is_categorical(sheet: Sheet, column: int) -> bool:
    """Whether the column is text with few values that repeat, unlike identifiers and comments."""
    profile = sheet.profiles[column]
    return (
        not profile.is_numeric
        and profile.nonempty_count >= MIN_LABELLED_FRACTION * profile.row_count
        and len(profile.distinct_values) <= min(MAX_CLASSES, profile.nonempty_count - 1)
    )


def _describe_omission(sheet: Sheet, column: int) -> str:
    profile = sheet.profiles[column]
    if not profile.present_count:
        return "empty"
    if not profile.is_quantitative:
        return "text"
    if not profile.is_numeric:
        return "dates, or numbers with a unit such as $ or %"
    if _is_index(sheet, column):
        return "an index" if profile.is_integer else "no name"
    return "not selected"
