"""Workbooks, which are read as text."""

import io

import pyarrow as pa
import pyarrow.compute as pc

from wych.errors import DataError, UsageError


def sheet_as_text(name: str, content: bytes, sheet: str | None) -> tuple[io.BufferedReader, list[str]]:
    """Write a sheet as tab-separated text, a line for each row. Also gives a note on other sheets."""
    import fastexcel

    try:
        book = fastexcel.read_excel(content)
        if sheet is not None and sheet not in book.sheet_names:
            raise UsageError(f"{name} has no sheet {sheet!r}. Its sheets are {book.sheet_names}.")
        chosen = book.sheet_names[0] if sheet is None else sheet
        # As text, numbers lose digits, so they are loaded a second time.
        texts, floats = (
            book.load_sheet(chosen, header_row=None, skip_rows=0, dtypes=kind).to_arrow()
            for kind in ("string", "float")
        )
    except fastexcel.FastExcelError as error:
        cause = f"it cannot be read as a workbook ({str(error).splitlines()[0][:200]})"
        raise DataError(cause, source=name, cure="Unpack it if it is an archive, or save it again.") from None
    columns: list[pa.Array] = []
    for text, number in zip(texts.columns, floats.columns, strict=True):
        shown = pc.if_else(pc.match_substring_regex(text, r"^-?\d+(\.\d+)?$"), text, None).cast(pa.float64())
        exact = pc.if_else(pc.not_equal(shown, number).fill_null(False), number.cast(pa.string()), text)
        cells = pc.replace_substring_regex(exact, r"[\t\r\n]", " ")
        if cells.null_count < len(cells) or columns:
            quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
            columns.append(quoted.fill_null(""))
    lines = pc.binary_join_element_wise(*columns, "\t").to_pylist() if columns else []
    others = [other for other in book.sheet_names if other != chosen and sheet is None]
    notes = [f"read the sheet {chosen!r}; --sheet picks one of {others}"] if others else []
    return io.BufferedReader(io.BytesIO("".join(line + "\n" for line in lines).encode())), notes
