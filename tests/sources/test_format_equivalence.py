"""The same rows produce the same kinds and values in every file format, in every table type, and as single dicts."""

from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from postprob.schema.columns import ARROW_TYPES, Column
from postprob.schema.errors import InputError
from postprob.schema.names import canonicalize_name
from postprob.sources import convert_row, infer_row_columns
from sources.helpers import read_chunks, read_table, read_until_error
from sources.writers import FILES

FREE_TEXT = "the parcel came late and it was wet"
VALUES_BY_COLUMN = {
    "size": [0.1 + 0.2, None, -3.0],
    "count": [1, 2, 1_000_000_001],
    "label": [1.0, None, 2.0],
    "code": ["007", "07", "7"],
    "name": ["Zoë", "NA", None],
    "paid": [True, False, None],
    "at": [datetime(2024, 2, 1, 9, 30), None, datetime(1969, 12, 31)],
    "note": [FREE_TEXT, None, 'she said "no, thanks" and left at once'],
    "image": [[[1.0, 2.0], [3.0, 4.0]], None, [[5.0, 6.0], [7.0, 8.0]]],
    "unused": [None, None, None],
}
ROWS = [dict(zip(VALUES_BY_COLUMN, values, strict=True)) for values in zip(*VALUES_BY_COLUMN.values(), strict=True)]
EXPECTED_COLUMNS = {
    "size": Column("number"),
    "count": Column("number"),
    "code": Column("category"),
    "name": Column("category"),
    "paid": Column("category"),
    "at": Column("time"),
    "note": Column("text"),
    "image": Column("array", (2, 2)),
}
EXPECTED_VALUES = {name: VALUES_BY_COLUMN[name] for name in EXPECTED_COLUMNS} | {
    "paid": ["true", "false", None],
    "image": [[1, 2, 3, 4], None, [5, 6, 7, 8]],
}
TABLE_CONSTRUCTORS = {
    "rows": list,
    "columns": lambda rows: {name: [row[name] for row in rows] for name in rows[0]},
    "arrow": pa.Table.from_pylist,
    "pandas": pd.DataFrame,
    "pandas-nullable": lambda rows: pd.DataFrame(rows).convert_dtypes(),
    "polars": lambda rows: pl.DataFrame(rows, infer_schema_length=None),
}


@pytest.fixture(params=[*FILES, *TABLE_CONSTRUCTORS])
def create_source_data(request, write_file):
    """Return a function that converts rows to a file or an in-memory table, for each supported format."""
    format_name = request.param
    if format_name in TABLE_CONSTRUCTORS:
        return TABLE_CONSTRUCTORS[format_name]
    return lambda rows: write_file(FILES[format_name](rows), format_name)


def test_every_format_produces_identical_chunk(create_source_data):
    (chunk,) = read_chunks(create_source_data(ROWS), label="label")
    assert list(chunk.columns.items()) == list(EXPECTED_COLUMNS.items())
    assert chunk.inputs.schema.types == [ARROW_TYPES[column.kind] for column in EXPECTED_COLUMNS.values()]
    assert chunk.inputs.to_pydict() == EXPECTED_VALUES
    assert chunk.labels.to_pylist() == ["1", None, "2"]
    assert chunk.progress == pytest.approx(1, abs=0.01)


def test_column_is_declared_at_its_first_value(create_source_data, small_blocks):
    rows = [{"early": t + 0.5, "late": 2.5 if t >= 2_345 else None, "label": "ab"[t % 2]} for t in range(3_000)]
    chunks = read_chunks(create_source_data(rows), label="label")
    assert sum(chunk.row_count for chunk in chunks if "late" not in chunk.columns) == 2_345
    assert [value for chunk in chunks for value in chunk.inputs["early"].to_pylist()] == [row["early"] for row in rows]
    assert chunks[-1].columns["late"] == Column("number")
    assert [chunk.progress for chunk in chunks] == sorted(chunk.progress for chunk in chunks)


def test_single_row_conversion_matches_table_conversion():
    inputs = [{name: value for name, value in row.items() if name != "label"} for row in ROWS]
    assert infer_row_columns(inputs[0], {}) == EXPECTED_COLUMNS
    assert [convert_row(row, EXPECTED_COLUMNS) for row in inputs] == [
        list(values) for values in zip(*EXPECTED_VALUES.values(), strict=True)
    ]


CELL_VALUES = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**70), 2**70),
    st.floats(),
    st.sampled_from(["", " ", "1.0", "007", "TRUE", "n/a", "2,5", "2024-03-01", "[1, 2]", "1e3", "-0.0"]),
    st.text(max_size=4),
    st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1), timezones=st.sampled_from([None, UTC])),
    st.lists(st.integers(0, 9), max_size=2),
)


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.lists(CELL_VALUES, min_size=1, max_size=3), st.sampled_from(list(ARROW_TYPES)))
def test_row_and_table_conversion_agree_on_arbitrary_values(values, kind):
    columns = {"x": Column(kind)}
    try:
        expected = [convert_row({"x": value}, columns)[0] for value in values]
    except InputError:
        read_until_error({"x": values}, columns=columns)
    else:
        assert read_table({"x": values}, columns=columns)["x"] == expected


@pytest.mark.parametrize(
    ("expected_name", "values"),
    [
        ("1", [1, 1.0, "1", "1.0", "1.00", np.int8(1), np.float32(1), Decimal("1.0")]),
        ("0", [0, -0.0]),
        ("true", [True, "TRUE", "True", np.True_]),
        (None, [None, float("nan"), "", np.float32("nan"), pd.NA, pd.NaT, np.datetime64("NaT", "s")]),
        ("2024-01-02", [datetime(2024, 1, 2), np.datetime64("2024-01-02"), pd.Timestamp("2024-01-02")]),
        *((text, [text]) for text in ("007", "NA", "None", " ", "1.10", "2.5", "=1+1")),
    ],
)
def test_equivalent_values_have_one_canonical_name(expected_name, values):
    assert [canonicalize_name(value) for value in values] == [expected_name] * len(values)


def test_row_keys_are_matched_like_column_names():
    columns = {"0": Column("number"), "Age": Column("number"), "user.city": Column("category")}
    row = {0: 1, " age": "41", "user": {"city": "Oslo"}, "new": "x", "empty": float("nan")}
    assert convert_row(row, columns) == [1.0, 41.0, "Oslo"]
    assert convert_row({}, columns) == [None, None, None]
    assert infer_row_columns(row, columns) == {"new": Column("category")}


def test_invalid_row_value_error_names_column_and_value():
    with pytest.raises(InputError, match='column "weight": "12 kg" is not a number'):
        convert_row({"weight": "12 kg"}, {"weight": Column("number")})


def test_times_with_utc_offset_are_converted_to_utc(create_source_data):
    noon = datetime(2024, 6, 1, 12, tzinfo=timezone(timedelta(hours=2)))
    assert read_table(create_source_data([{"at": noon, "x": 1}]))["at"] == [datetime(2024, 6, 1, 10)]
