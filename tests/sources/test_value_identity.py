"""One value is one value in any type, different values stay different, and strings get the right kind."""

import random

import numpy as np
import pyarrow as pa
import pytest

from postprob.schema.columns import Column
from postprob.schema.errors import InputError
from postprob.schema.floats import widen_floats
from postprob.schema.names import canonicalize_id, canonicalize_name, get_label_equivalence_key
from postprob.sources import convert_row
from sources.helpers import read_chunks, read_table, read_until_error


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_narrow_float_is_its_shortest_decimal(dtype):
    values = np.frombuffer(np.random.default_rng(0).bytes(80_000), dtype)
    np.testing.assert_array_equal(widen_floats(values), [float(str(value)) for value in values])
    for kind, expected in [("number", 0.7), ("category", "0.7")]:
        columns = {"x": Column(kind)}
        assert convert_row({"x": dtype(0.7)}, columns) == [expected]
        for column in (np.array([0.7], dtype), pa.array(np.array([0.7], dtype))):
            assert read_table({"x": column}, columns=columns)["x"] == [expected]


@pytest.mark.parametrize("rounded_id", [2.0**53, np.float32(2**24), "1.23457E+15", "1152921504606846976.0"])
def test_rounded_id_is_refused(rounded_id):
    with pytest.raises(InputError, match="rounded"):
        canonicalize_id(rounded_id)
    assert "rounded" in read_until_error({"k": np.array([rounded_id])}, id="k").message


@pytest.mark.parametrize(
    ("exact_id", "expected"), [(2.0**53 - 1, str(2**53 - 1)), (2**53, str(2**53)), ("1e10", "1e10")]
)
def test_exact_id_is_accepted(exact_id, expected):
    assert canonicalize_id(exact_id) == expected
    assert read_chunks({"k": [exact_id]}, id="k")[0].ids.to_pylist() == [expected]


def test_lone_surrogates_stay_distinct():
    values = ["a\udc80", "a\udc81", "a?"]
    names = [canonicalize_name(value) for value in values]
    assert len(set(names)) == 3
    assert read_table({"x": values})["x"] == names


def test_label_equivalence_key_groups_spellings():
    groups = [["true", "1", "+1"], ["false", "0"], ["1.5", "1.50"], ["\u00e9", "e\u0301"], ["007"], ["7"], ["10"]]
    keys = [{get_label_equivalence_key(name) for name in group} for group in groups]
    assert [len(key) for key in keys] == [1] * len(groups)
    assert len(set().union(*keys)) == len(groups)


def test_too_many_labels_are_refused_before_first_row():
    assert len(read_table({"y": list(range(4_096))}, label="y").labels) == 4_096
    row_count, message = read_until_error({"y": list(range(4_097))}, label="y")
    assert (row_count, "4,097 distinct values" in message) == (0, True)


@pytest.mark.parametrize(
    ("template", "alphabet", "expected_kind"),
    [
        ("B{} K{} L{}", "aeioustr", "text"),
        ("b{} k{}", "aeioustr", "text"),
        ("{}{}{}", "山川日月火水木金", "text"),
        ("{}{}{}{}{}{}", "กขคงจฉชซ", "text"),
        ("A{} K{}", "aeioustr", "category"),
        ("{}", "山川日月火水木金", "category"),
        ("{} {} {}", "ABCDEFGH", "category"),
        ("x1{} y2{} z3{}", "abcdefgh", "category"),
        ("{} or not", "ab", "category"),
    ],
)
def test_titles_are_text_but_names_and_codes_are_categories(template, alphabet, expected_kind):
    rng = random.Random(0)
    values = [template.format(*("".join(rng.choices(alphabet, k=3)) for _ in range(6))) for _ in range(100)]
    assert read_table({"x": values}).kinds == {"x": expected_kind}


def test_sparse_cell_must_be_json_object():
    row_count, message = read_until_error({"x": ['{"a": 1}', "plain"]}, columns={"x": Column("sparse")})
    assert (row_count, 'row 2, column "x"' in message) == (1, True)
