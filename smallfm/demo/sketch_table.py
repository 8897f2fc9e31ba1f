"""Read an uploaded table, and list the page's controls for the table reader's options."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from smallfm.core.errors import SmallFMError, format_value
from smallfm.core.validation import validate_choice
from smallfm.data.ambiguity import AmbiguousTableError
from smallfm.data.column_selection import list_numeric_columns, suggest_columns
from smallfm.data.sheet import Sheet
from smallfm.data.table_formats import NPY, XLSX
from smallfm.data.table_layout import NO_HEADER
from smallfm.data.tables import TableParseResult, read_sheet

type Choices = list[tuple[Any, str]]

# In the order in which the reader applies them.
OPTION_TITLES = {
    "encoding": "Encoding",
    "sheet": "Sheet",
    "header": "Header",
    "decimal": "Decimal mark",
}
CONTROL_TITLES = OPTION_TITLES | {"x": "x", "y": "y", "label": "Classes from"}
LISTED_HEADER_ROWS = 20
ENCODINGS: Choices = [
    (None, "Unicode"),
    ("cp1252", "Western"),
    ("cp1250", "Central European"),
    ("cp1251", "Cyrillic"),
    ("cp1253", "Greek"),
    ("cp1254", "Turkish"),
    ("cp1255", "Hebrew"),
    ("cp1256", "Arabic"),
    ("shift_jis", "Japanese"),
    ("gbk", "Chinese, simplified"),
    ("big5", "Chinese, traditional"),
    ("euc_kr", "Korean"),
    ("utf-16-le", "UTF-16, unmarked"),
]
DECIMAL_MARKS: Choices = [(None, "detected"), (".", "point: 1,234.5"), (",", "comma: 1.234,5")]
COMMAND_LINE_OPTION = re.compile(rf"(give )?--({'|'.join(OPTION_TITLES)})\b")


def validate_options(options: Any) -> dict[str, Any]:
    """Validate a request's reader options, and drop those that are None."""
    if not isinstance(options, dict) or not all(
        key in OPTION_TITLES and isinstance(value, str | int | None)
        for key, value in options.items()
    ):
        raise SmallFMError(
            f"options must be strings or integers under the keys {', '.join(OPTION_TITLES)},"
            f" not {format_value(options)}."
        )
    options = {key: value for key, value in options.items() if value is not None}
    if "encoding" in options:
        validate_choice("encoding", options["encoding"], [value for value, _ in ENCODINGS[1:]])
    return options


@dataclass
class UploadedTable:
    """`selected_columns` is x, y and the label, or empty to guess them.

    `read_rows` fills in the choices and column names. After an error they are partly filled.
    """

    content: bytes
    title: str
    max_bytes: int
    options: dict[str, Any]
    selected_columns: Sequence[str]
    choices: dict[str, Choices] = field(default_factory=dict)
    column_names: list[str] = field(default_factory=list)
    numeric_names: list[str] = field(default_factory=list)

    def read_rows(self) -> TableParseResult:
        """Parse the table. Notes and errors name the page's controls, not command-line options."""
        self.choices = self._list_fixed_choices()
        try:
            result = self._resolve_ambiguities()
        except SmallFMError as error:
            if error.key != "encoding" or self.content.startswith((XLSX, NPY)):
                raise SmallFMError(_replace_option_names(str(error))) from error
            self.choices = {"encoding": ENCODINGS}
            raise SmallFMError(
                f"{self.title} is not text in this encoding. Choose another under “Encoding”."
            ) from error
        return replace(result, notes=list(map(_replace_option_names, result.notes)))

    def describe_controls(self) -> dict[str, Any]:
        return {
            "options": [self._describe_option(key) for key in OPTION_TITLES if key in self.choices],
            "columns": self.column_names,
            "numeric": self.numeric_names,
            "chosen": self.selected_columns,
        }

    def _list_fixed_choices(self) -> dict[str, Choices]:
        """Return the choices that do not depend on the file's contents."""
        choices = {"encoding": ENCODINGS, "decimal": DECIMAL_MARKS}
        choices = {key: values for key, values in choices.items() if key in self.options}
        if not self.content.startswith(NPY):
            rows = list(range(1, LISTED_HEADER_ROWS + 1))
            if isinstance(row := self.options.get("header"), int) and row not in rows:
                rows.append(row)
            choices["header"] = [(None, "detected"), (NO_HEADER, NO_HEADER)]
            choices["header"] += [(row, f"row {row}") for row in rows]
        return choices

    def _resolve_ambiguities(self) -> TableParseResult:
        """Withhold each other option until the reader reports it as ambiguous, with its choices."""
        options = {key: value for key, value in self.options.items() if key in self.choices}
        while True:
            try:
                return self._read_with_options(options)
            except AmbiguousTableError as error:
                key = error.key
                self.choices[key] = error.choices
                if key in options or self._find_selected_index(key) is None:
                    control = CONTROL_TITLES[key]
                    raise SmallFMError(f"{error.question} Choose under “{control}”.") from error
                options[key] = self.options[key]

    def _read_with_options(self, options: dict[str, Any]) -> TableParseResult:
        sheet = Sheet(self.content, self.title, max_bytes=self.max_bytes, **options)
        self.column_names = list(filter(None, sheet.names))
        self.numeric_names = list_numeric_columns(sheet)
        is_guessed = not self.selected_columns
        x, y, label = self.selected_columns = self.selected_columns or suggest_columns(sheet)
        try:
            return read_sheet(sheet, x, y, label)
        except SmallFMError:
            if not (is_guessed and label):
                raise
        result = read_sheet(sheet, x, y, "")  # the guessed label may have caused the error
        self.selected_columns = (x, y, "")
        return result

    def _find_selected_index(self, key: str) -> int | None:
        values = [value for value, _ in self.choices[key]]
        return values.index(self.options.get(key)) if self.options.get(key) in values else None

    def _describe_option(self, key: str) -> dict[str, Any]:
        return {
            "key": key,
            "title": OPTION_TITLES[key],
            "choices": self.choices[key],
            "selectedIndex": self._find_selected_index(key),
            "changesColumns": key != "decimal",
        }


def _replace_option_names(message: str) -> str:
    """Replace the reader's command-line options with the titles of their controls."""

    def format_control(match: re.Match[str]) -> str:
        title = f"“{OPTION_TITLES[match[2]]}”"
        return f"set {title} to" if match[1] else title

    return COMMAND_LINE_OPTION.sub(format_control, message)
