"""Tables, read as people, Windows and spreadsheets save them."""

import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from bmigym.core.files import PathLike, atomic_path
from bmigym.data.read.columns import PARQUET_SUFFIXES, read_columns
from bmigym.data.read.delimited import FORMULA
from bmigym.data.read.names import listed


def read_table(path: PathLike) -> pd.DataFrame:
    """The table in a Parquet file, a workbook or delimited text.

    Text may have any common separator, decimal commas, titles and comments above the
    header, empty rows and a row of totals. A row of units joins the names, as in `x (mm)`.
    Without a header the columns are `column_1`, `column_2`, ... A column with a cell that is no
    number stays text.

    Text is UTF-8, Windows-1252, or UTF-16 with its byte-order mark. A row that is cut short is
    refused, as is a number that could be read two ways.
    """
    columns = read_columns(path)
    if len(set(map(len, columns.values()))) > 1:
        sheets = listed(dict.fromkeys(name.partition(".")[0] for name in columns))
        raise ValueError(f"{path} has tables on several sheets ({sheets}). Save one by itself.")
    return pd.DataFrame(columns)


def write_table(table: pd.DataFrame, path: PathLike) -> None:
    """Write CSV, TSV or Parquet atomically, as the suffix says; a named index becomes a column.

    In CSV and TSV, text that a spreadsheet would run as a formula gets a leading apostrophe,
    which `read_table` takes off again.
    """
    table = (table.reset_index() if any(table.index.names) else table).rename(columns=str)
    if Path(path).suffix.lower() not in PARQUET_SUFFIXES:
        table = table.astype({n: "string" for n, kind in table.dtypes.items() if kind.kind == "O"})
    write_arrow(pa.Table.from_pandas(table, preserve_index=False), path)


def write_arrow(table: pa.Table, path: PathLike) -> None:
    """`write_table` for an Arrow table."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".tsv", *PARQUET_SUFFIXES):
        raise ValueError(f"{path} must end in .csv, .tsv or .parquet, to say what to write.")
    with atomic_path(path) as temporary:
        if suffix in PARQUET_SUFFIXES:
            pq.write_table(table, temporary)
            return
        formula, escaped = f"^({FORMULA})", r"'\1"
        columns = [
            pc.replace_substring_regex(column, formula, escaped)
            if pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
            else column
            for column in table.columns
        ]
        names = [re.sub(formula, escaped, name) for name in table.column_names]
        options = arrow_csv.WriteOptions(delimiter="\t" if suffix == ".tsv" else ",")
        arrow_csv.write_csv(pa.table(columns, names), temporary, options)
