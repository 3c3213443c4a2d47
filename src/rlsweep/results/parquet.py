"""Rows as the bytes of a Parquet file, and back."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq


def to_parquet(frame: pd.DataFrame) -> bytes:
    for column in frame.columns[frame.dtypes == "object"]:
        # Parquet takes one type a column, and an env's info may hold several.
        if frame[column].dropna().map(type).nunique() > 1:
            frame[column] = frame[column].map(str, na_action="ignore")
    return frame.to_parquet(index=False, compression="zstd")


def from_parquet(data: bytes, columns: list[str] | None = None) -> pd.DataFrame:
    """Of ``columns``, those that the file lacks are left out."""
    # Files are small and many, so threads and pandas' own metadata cost more than the rows do.
    file = pq.ParquetFile(pa.BufferReader(data), pre_buffer=False)
    table = file.read(columns, use_threads=False)
    frame: pd.DataFrame = table.to_pandas(use_threads=False, ignore_metadata=True)
    return frame
