"""What a user may say about a file."""

from dataclasses import dataclass
from typing import Literal

Format = Literal["csv", "tsv", "jsonl", "arff", "libsvm", "parquet", "arrow", "xlsx"]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Overrides of what is settled from the start of a file.

    Parameters
    ----------
    format
        The format, if the file's content misleads.
    encoding
        The text encoding, such as cp1252 or utf-16.
    delimiter
        The character between cells, or "tab" or "space".
    header
        Whether the first row names the columns.
    skip_lines
        The number of lines above the header, or above the first row if there is none.
    decimal
        The decimal mark, which settles whether 1,234 is near one or a thousand.
    date_order
        Whether 01/02/2027 has the day first (dmy) or the month (mdy).
    sheet
        The sheet of a workbook, by name. The default is the first that is not hidden.
    """

    format: Format | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    header: bool | None = None
    skip_lines: int | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    sheet: str | None = None
