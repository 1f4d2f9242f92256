"""A table's file as people save it, read into cells of text."""

import codecs
import csv
import itertools
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import pandas as pd

from fedassay.data.faults import Faults
from fedassay.data.statistical import FORMATS, ValueLabels, read_statistical
from fedassay.errors import FedassayError, listed, suggest
from fedassay.names import fold, tidy

MAX_ROWS = 5_000_000
MAX_CELLS = 100_000_000
MAX_TEXT_BYTES = 10**9
MAX_EXCEL_BYTES = 10**8
HEADER_SEARCH_ROWS = 100
CHUNK_ROWS = 20_000
DELIMITERS = ",;\t|"

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Sheet:
    path: Path
    cells: pd.DataFrame
    """Trimmed text under trimmed headers. The index is the row's number in the file, or for
    several files, the file and that number."""
    delimiter: str | None = None
    """None where the format has typed numbers."""
    value_labels: ValueLabels = field(default_factory=dict)
    empty_row: str | None = None
    """The place of the first that was dropped from above the last record."""
    worded: frozenset[str] = frozenset()
    """The columns whose codes have given way to their labels."""
    lacking: dict[str, list[Path]] = field(default_factory=dict)
    """For a column that only some of several files have, the others."""

    def place(self, position: int) -> str:
        row = self.cells.index[position]
        return "{}, row {}".format(*(row if isinstance(row, tuple) else (self.path, row)))

    def header(self, name: str, key: str) -> str:
        """The header of the column that the study's `key` calls `name`."""
        for header in self.cells.columns:
            if fold(header) == fold(name):
                return str(header)
        raise _no_column(self.path, key, name, self.cells.columns)

    def column(self, name: str, key: str) -> pd.Series:
        return self.cells[self.header(name, key)]


def read_sheet(
    path: Path, wanted: dict[str, str], sheet: str | None = None, encoding: str = "utf-8"
) -> Sheet:
    """`wanted` maps the name of each column that must exist to the study's key for it. The header
    is the row that holds those names, so titles may stand above it."""
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".numbers", ".gz", ".zip") or path.is_dir():
        raise FedassayError(f"{path}: this kind of file is not read. Save it as .csv or .xlsx.")
    if suffix in (".parquet", ".pq"):
        return _tidy(path, _read_parquet(path))
    if suffix in FORMATS:
        cells, labels = read_statistical(path, encoding, check_size)
        return _tidy(path, cells, value_labels=labels)
    is_excel = suffix in (".xlsx", ".xlsm")
    if (size := path.stat().st_size) > (limit := MAX_EXCEL_BYTES if is_excel else MAX_TEXT_BYTES):
        raise FedassayError(
            f"{path} has {size / 1e6:,.0f} MB, and its kind may have {limit / 1e6:,.0f} MB. "
            "Save it as Parquet, or keep fewer rows or columns."
        )
    if is_excel:
        return _tidy(path, _read_excel(path, wanted, sheet))
    cells, delimiter = _read_text(path, wanted, encoding)
    return _tidy(path, cells, delimiter=delimiter)


def _read_text(path: Path, wanted: dict[str, str], encoding: str) -> tuple[pd.DataFrame, str]:
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        with path.open(encoding=codec, newline="") as file:
            head = list(itertools.islice(file, HEADER_SEARCH_ROWS))
            guesses = {d: _find_header(_text_rows(path, head, d), wanted) for d in DELIMITERS}
            delimiter = max(guesses, key=lambda d: _likeness(guesses[d], wanted))
            number, header = _require_columns(path, guesses[delimiter], wanted)
            check_size(path, _count_lines(path) - number, len(header))
            body = _text_rows(path, itertools.chain(head[number - 1 :], file), delimiter, number)
            return _collect(path, header, itertools.islice(body, 1, None), True), delimiter
    except UnicodeError:
        raise FedassayError(
            f"{path} is not {encoding} text. Save it as 'CSV UTF-8', or name its encoding, such as "
            "data.encoding: cp1252 or utf-16."
        ) from None
    except LookupError:
        raise FedassayError(
            f"data.encoding: '{encoding}' is not known. Use one such as utf-8, cp1252 or utf-16."
        ) from None


def _count_lines(path: Path) -> int:
    """Far quicker than parsing, so a file past the limit is refused at once."""
    with path.open("rb") as file:
        return sum(block.count(b"\n") for block in iter(lambda: file.read(2**20), b""))


def _text_rows(
    path: Path, lines: Iterable[str], delimiter: str, first: int | None = None
) -> Iterator[Row]:
    """Rows by their first line. Without `first` this is a trial, which forgives bad quoting."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    number = start = first or 1
    try:
        for row in reader:
            if first and reader.line_num > number - start + 1:
                _refuse_swallowed_rows(path, number, row, delimiter)
            yield number, row
            number = start + reader.line_num
    except csv.Error:
        if first:
            raise _open_quote(path, number) from None


def _refuse_swallowed_rows(path: Path, number: int, row: list[str], delimiter: str) -> None:
    """A cell may span lines, but one that holds what looks like further rows is an open quote."""
    for cell in row:
        if any(line.count(delimiter) >= max(len(row) - 1, 2) for line in cell.splitlines()[1:]):
            raise _open_quote(path, number)


def _open_quote(path: Path, number: int) -> FedassayError:
    return FedassayError(f'{path}, row {number}: a quote (") opens and never closes. Close it.')


def _read_excel(path: Path, wanted: dict[str, str], name: str | None) -> pd.DataFrame:
    import openpyxl

    try:
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            return _read_book(path, book, wanted, name)
    except (zipfile.BadZipFile, zlib.error, KeyError, ParseError):
        raise FedassayError(
            f"{path} is damaged, locked by a password or not a workbook. Save it again as .xlsx."
        ) from None


def _read_book(path: Path, book: Any, wanted: dict[str, str], name: str | None) -> pd.DataFrame:
    sheets = {s.title: s for s in book.worksheets if name is None or fold(s.title) == fold(name)}
    if not sheets:
        raise FedassayError(f"data.sheet: {path} has no '{name}'. {suggest(name, book.sheetnames)}")
    guesses = {title: _find_header(_excel_rows(sheet), wanted) for title, sheet in sheets.items()}
    fitting = [title for title in guesses if _likeness(guesses[title], wanted)[0] == len(wanted)]
    if len(fitting) > 1:
        raise FedassayError(f"data.sheet: {path} has data in {listed(fitting)}. Name one of them.")
    title = max(guesses, key=lambda title: _likeness(guesses[title], wanted))
    number, header = _require_columns(path, guesses[title], wanted)
    body = itertools.islice(_excel_rows(sheets[title]), number, None)
    cells = _collect(path, header, body, False)
    if (cells == "").any(axis=None):
        _refuse_uncalculated(path, sheets[title], number + 1)
    return cells


def _refuse_uncalculated(path: Path, sheet: Any, first_row: int) -> None:
    """A program that writes a formula may store no value for it, which would read as missing."""
    import openpyxl

    with closing(openpyxl.load_workbook(path, read_only=True)) as book:
        formulas = book[sheet.title]
        formulas.reset_dimensions()
        cells = (itertools.chain.from_iterable(s.iter_rows(first_row)) for s in (formulas, sheet))
        for written, stored in zip(*cells, strict=True):
            # A formula that gave empty text is stored as text.
            if written.data_type == "f" and stored.value is None and stored.data_type == "n":
                raise FedassayError(
                    f"{path}, cell {written.coordinate}: its formula has never been calculated. "
                    "Open the file in Excel or LibreOffice, and save it."
                )


def _excel_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()
    for number, row in enumerate(sheet.iter_rows(), 1):
        yield number, [_excel_text(cell) for cell in row]


def _excel_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int and re.fullmatch("0+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))
    return "" if value is None else str(value)


def _read_parquet(path: Path) -> pd.DataFrame:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(path)
        check_size(path, file.metadata.num_rows, file.metadata.num_columns)
        table = file.read([n for n in file.schema_arrow.names if not n.startswith("__index_level")])
        columns = [column.cast(pa.string()).fill_null("") for column in table.columns]
    except (pa.ArrowException, OSError) as error:
        raise FedassayError(
            f"{path} is not a Parquet table of plain columns ({error}). Export it again."
        ) from None
    cells = pa.table(columns, table.column_names).to_pandas()
    return cells.set_axis(cells.index + 1)


def _find_header(rows: Iterable[Row], wanted: dict[str, str]) -> Row:
    head = itertools.islice(rows, HEADER_SEARCH_ROWS)
    return max(head, key=lambda row: _likeness(row, wanted), default=(1, []))


def _likeness(row: Row, wanted: dict[str, str]) -> tuple[int, int]:
    # The blank above pandas' index counts too, or a record could look more like the header.
    names = {fold(cell) for place, cell in enumerate(row[1]) if cell.strip() or not place}
    return sum(fold(name) in names for name in wanted), len(names)


def _require_columns(path: Path, header: Row, wanted: dict[str, str]) -> Row:
    names = [tidy(cell) for cell in header[1] if cell.strip()]
    if not names:
        raise FedassayError(f"{path} is empty. Give it a header row, and a row for each record.")
    absent = [name for name in wanted if fold(name) not in map(fold, names)]
    Faults(str(_no_column(path, wanted[name], name, names)) for name in absent).stop()
    return header


def _no_column(path: Path, key: str, name: str, headers: Iterable[str]) -> FedassayError:
    return FedassayError(f"{key}: {path} has no column '{name}'. {suggest(name, headers)}")


def _collect(
    path: Path, header: Sequence[str], rows: Iterable[Row], rows_are_whole: bool
) -> pd.DataFrame:
    width = len(header)
    named = max(n for n, name in enumerate(header, 1) if name.strip())
    chunks, total = [], 0
    rows = iter(rows)
    while chunk := list(itertools.islice(rows, CHUNK_ROWS)):
        for number, row in chunk:
            if len(row) != width:
                is_short = rows_are_whole and len(row) < named and any(map(str.strip, row))
                if is_short or any(map(str.strip, row[width:])):
                    raise FedassayError(
                        f"{path}, row {number}: has {len(row)} cells, and the header has {named}. "
                        "Remove the row if it is a note, or quote a cell that holds the delimiter."
                    )
                row[:] = row[:width] + [""] * (width - len(row))
        total += len(chunk)
        check_size(path, total, width)
        numbers, cells = zip(*chunk, strict=True)
        chunks.append(pd.DataFrame(list(cells), index=list(numbers), dtype="str"))
    table = pd.concat(chunks) if chunks else pd.DataFrame(columns=range(width), dtype="str")
    return table.set_axis(list(header), axis="columns")


def check_size(path: Path, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise FedassayError(
            f"{path} is past the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells. "
            "Keep a sample of its rows, or fewer columns."
        )


def _tidy(path: Path, cells: pd.DataFrame, **about: Any) -> Sheet:
    """Drop empty rows, repeated headers and unnamed columns that hold nothing but row labels."""
    headers = [tidy(str(header)) for header in cells.columns]
    columns = [cells.iloc[:, n].str.strip() for n in range(len(headers))]
    is_blank, is_header = pd.Series(True, cells.index), pd.Series(True, cells.index)
    for header, column in zip(headers, columns, strict=True):
        is_blank &= column == ""
        is_header &= column.str.lower() == header.lower()
    kept: dict[str, pd.Series] = {}
    seen = set()
    for place, (header, column) in enumerate(zip(headers, columns, strict=True), 1):
        column = column[~(is_blank | is_header)]
        if fold(header) in seen:
            raise FedassayError(f"{path}: two columns are named '{header}'. Rename one.")
        if header:
            kept[header] = column
            seen.add(fold(header))
        elif (column != "").any() and not (place == 1 and column.is_unique):
            raise FedassayError(f"{path}: column {place} has values but no header. Name it.")
    table = pd.DataFrame(kept)
    if table.empty:
        raise FedassayError(f"{path} has no rows under its header. Add the records.")
    empty = cells.index[is_blank & (cells.index < table.index[-1])]
    return Sheet(path, table, empty_row=f"{path}, row {empty[0]}" if len(empty) else None, **about)
