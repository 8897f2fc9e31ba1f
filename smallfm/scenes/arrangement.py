"""The positions of a figure's panels and texts, in pixels from its lower left corner."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from smallfm.core.errors import SmallFMError
from smallfm.scenes.layers import FigureSpec, ImageGrid, Panel, TimedText
from smallfm.scenes.text import measure_text_width, truncate_text

EMS_PER_SHORTER_SIDE = 25

# Lengths in ems, which are multiples of the base font size.
HEADING_FONT_SIZE = 1.35
SMALL_FONT_SIZE = 0.86
HEADING_HEIGHT = 2.2
TITLE_HEIGHT = 1.7
FOOTER_ROW_HEIGHT = 1.35
BOTTOM_MARGIN = 0.55
PANEL_GAP = 0.7
LEGEND_SYMBOL_WIDTH = 1.1
LEGEND_SPACING = 0.8
MIN_PANEL_SIZE = 8
MIN_IMAGE_PANEL_SIZE_FOR_NOTE = 12
WIDE_PANEL_SIZE = 18
RESERVED_FOOTER_WIDTH = 27  # So that the panels do not move when λ changes the legend.


@dataclass(frozen=True)
class TextItem:
    """`y` is the baseline, and `align` the fraction of the width that lies to the left of `x`."""

    strings: TimedText
    x: float
    y: float
    size: float
    colour: str = "ink"
    align: float = 0.0


@dataclass(frozen=True)
class Arrangement:
    """A figure's size, the side and lower left corners of its square panels, and its texts."""

    size: tuple[int, int]
    panel_size: int
    panel_origins: list[tuple[int, int]]
    texts: list[TextItem]


def arrange_figure(spec: FigureSpec, size: tuple[int, int], text_scale: float = 1.0) -> Arrangement:
    """Maximize the panel size. The font scales with `size`, and shrinks if panels get too small."""

    def find_best_grid(em: float) -> tuple[float, int]:
        """The largest panel size in ems, and its column count."""
        width, height = size[0] / em, size[1] / em
        candidates = []
        for columns in range(1, len(spec.panels) + 1):
            rows = math.ceil(len(spec.panels) / columns)
            max_height = (height - _measure_margins(spec, width)) / rows - TITLE_HEIGHT
            candidates.append((min((width - PANEL_GAP) / columns - PANEL_GAP, max_height), columns))
        return max(candidates, key=lambda candidate: candidate[0])

    em = min(size) / EMS_PER_SHORTER_SIDE
    while find_best_grid(em)[0] < MIN_PANEL_SIZE:
        em *= 0.95
    em *= text_scale
    panel_ems, columns = find_best_grid(em)
    if panel_ems < 2:
        raise SmallFMError(
            f"text_scale={text_scale:g} leaves no space for the panels at size={size[0]}x{size[1]}."
        )
    return _arrange_grid(spec, size, max(int(panel_ems * em), 1), columns, em)


def arrange_for_width(spec: FigureSpec, width: int, min_font_size: float) -> Arrangement:
    """An arrangement for a narrow screen, whose height follows from `width`."""
    em, panel_count = min_font_size / SMALL_FONT_SIZE, len(spec.panels)
    columns = min(panel_count, int(width / em / (MIN_PANEL_SIZE - 1)))
    panel_size = int(min((width / em - PANEL_GAP) / columns - PANEL_GAP, WIDE_PANEL_SIZE) * em)
    rows = math.ceil(panel_count / columns)
    height = rows * (panel_size + TITLE_HEIGHT * em) + _measure_margins(spec, width / em) * em
    return _arrange_grid(spec, (width, math.ceil(height)), panel_size, columns, em)


def _measure_margins(spec: FigureSpec, width: float) -> float:
    """The total height above and below the panels. `width` and the result are in ems."""
    heading_height = HEADING_HEIGHT if spec.title else 0
    return heading_height + _count_footer_rows(spec, width) * FOOTER_ROW_HEIGHT + BOTTOM_MARGIN


def _count_footer_rows(spec: FigureSpec, width: float) -> int:
    legend_width = sum(_measure_legend_entry(name) for *_, name in spec.legend)
    required, available = legend_width + measure_text_width(spec.clock[-1]), width - 2 * PANEL_GAP
    if max(required, RESERVED_FOOTER_WIDTH) < available:
        return 1
    return max(math.ceil(1.15 * required / available), 2)


def _measure_legend_entry(name: str) -> float:
    return SMALL_FONT_SIZE * (LEGEND_SYMBOL_WIDTH + measure_text_width(name) + LEGEND_SPACING)


def _arrange_grid(
    spec: FigureSpec, size: tuple[int, int], panel_size: int, columns: int, em: float
) -> Arrangement:
    """Centre the heading, the panels and the footer in `size`."""
    (width, height), panel_count = size, len(spec.panels)
    cell_width, cell_height = panel_size + PANEL_GAP * em, panel_size + TITLE_HEIGHT * em
    left = (width - columns * cell_width + PANEL_GAP * em) / 2
    grid_height = math.ceil(panel_count / columns) * cell_height
    top = (height + grid_height + _measure_margins(spec, width / em) * em) / 2
    texts = []
    if spec.title:
        texts.append(_arrange_heading(spec.title, width, top, em))
        top -= HEADING_HEIGHT * em
    origins = [
        (round(left + column * cell_width), round(top - (row + 1) * cell_height))
        for row, column in (divmod(index, columns) for index in range(panel_count))
    ]
    for panel, origin in zip(spec.panels, origins, strict=True):
        texts += _arrange_panel_texts(panel, origin, panel_size, em)
    # Align the footer with the panels, unless that would need more rows.
    footer_rows = _count_footer_rows(spec, width / em)
    if _count_footer_rows(spec, (width - 2 * left) / em + 2 * PANEL_GAP) > footer_rows:
        left = PANEL_GAP * em
    texts += _arrange_footer(spec, left, width - left, origins[-1][1], footer_rows, em)
    return Arrangement(size, panel_size, origins, texts)


def _arrange_heading(title: str, width: int, top: float, em: float) -> TextItem:
    """A long title shrinks to the small font size before it is truncated."""
    available = width / em - 2 * PANEL_GAP
    text = truncate_text(title, available / SMALL_FONT_SIZE)
    size = em * min(HEADING_FONT_SIZE, available / max(measure_text_width(text), 1))
    return TextItem((text,), width / 2, top - (HEADING_HEIGHT - 0.45) * em, size, align=0.5)


def _arrange_panel_texts(
    panel: Panel, origin: tuple[int, int], panel_size: int, em: float
) -> Iterator[TextItem]:
    (x, y), available, small = origin, panel_size / em, SMALL_FONT_SIZE * em
    baseline, has_images = y + panel_size + 0.42 * em, isinstance(panel.layers[0], ImageGrid)
    # In a narrow panel the note goes inside, except over images, where it would be illegible.
    if available >= (MIN_IMAGE_PANEL_SIZE_FOR_NOTE if has_images else WIDE_PANEL_SIZE):
        if panel.note[-1]:
            available -= 0.7 + SMALL_FONT_SIZE * measure_text_width(panel.note[-1])
        yield TextItem(panel.note, x + panel_size, baseline, small, align=1)
    elif not has_images:
        yield TextItem(panel.note, x + panel_size - 0.3 * em, y + 0.35 * em, small, align=1)
    title = panel.title
    if measure_text_width(title) > available:
        title = title.rpartition(" · ")[2]
    yield TextItem((truncate_text(title, available),), x, baseline, em)
    for annotation in panel.annotations:
        if annotation.fraction * panel_size > em:
            (dx, dy), (anchor_x, anchor_y) = annotation.direction, annotation.anchor
            text_x = x + panel_size * anchor_x + 0.15 * small * dx
            text_y = y + panel_size * anchor_y + small * (0.55 * dy - 0.36)
            yield TextItem(annotation.strings, text_x, text_y, small, "particle", (1 - dx) / 2)


def _arrange_footer(
    spec: FigureSpec, left: float, right: float, top: float, row_count: int, em: float
) -> Iterator[TextItem]:
    """The clock ends the last row. Legend entries that would overlap it are omitted."""
    baselines = [top - (row + 1) * FOOTER_ROW_HEIGHT * em for row in range(row_count)]
    clock_width, small = measure_text_width(spec.clock[-1]) * em, SMALL_FONT_SIZE * em
    clock_size = min(em, em * (right - left) / max(clock_width, 1))
    yield TextItem(spec.clock, right, baselines[-1], clock_size, align=1)
    x, row = left, 0
    for symbol, colour, name in spec.legend:
        width = _measure_legend_entry(name) * em
        if x + width - LEGEND_SPACING * small > right and row < row_count - 1:
            x, row = left, row + 1
        if row < row_count - 1 or x + width <= right - clock_width:
            yield TextItem((symbol,), x, baselines[row], small, colour)
            name_x = x + LEGEND_SYMBOL_WIDTH * SMALL_FONT_SIZE * em
            yield TextItem((name,), name_x, baselines[row], small)
        x += width
