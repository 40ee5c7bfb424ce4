"""Fuzz tests: corrupt input produces valid chunks or `InputError`, and never another exception or a crash."""

import os
from contextlib import suppress
from datetime import datetime

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from postprob.schema.errors import InputError
from postprob.sources import collect_notices
from sources.helpers import read_chunks
from sources.writers import FILES, build_workbook_members, encode_npy, encode_npz, encode_zip

ROWS = [{"n": t / 4, "c": f"é{t % 3}", "t": datetime(2024, 1, 1 + t), "v": [t, 1], "y": "ab"[t % 2]} for t in range(6)]
CONTENT_BY_FILE_NAME = {name: encode_rows(ROWS) for name, encode_rows in FILES.items()} | {
    "data.arff": b"@relation r\n@attribute n real\n@attribute y {a,'b c'}\n@data\n1,a\n?,'b c'\n{0 2}\n",
    "data.npz": encode_npz(v=np.eye(3), y=np.arange(3)),
    "data.npy": encode_npy(np.zeros(3, [("v", "f4", 2), ("y", "U1")])),
}
SYNTAX_BYTES = [bytes([byte]) for byte in b"\"',;\t\r\n\0\xff {}[]-.09e%"]
EDITS = st.lists(
    st.tuples(
        st.integers(0, 9_999),
        st.sampled_from(["overwrite", "insert", "delete", "truncate"]),
        st.sampled_from(SYNTAX_BYTES) | st.binary(max_size=3),
    ),
    min_size=1,
    max_size=4,
)
fuzz_settings = settings(
    derandomize=True,
    max_examples=int(os.environ.get("POSTPROB_FUZZ_EXAMPLES", 60)),
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def apply_edits(content, edits):
    for position, operation, new_bytes in edits:
        offset = position % (len(content) + 1)
        suffix_by_operation = {
            "overwrite": new_bytes + content[offset + len(new_bytes) :],
            "insert": new_bytes + content[offset:],
            "delete": content[offset + 1 :],
            "truncate": b"",
        }
        content = content[:offset] + suffix_by_operation[operation]
    return content


def assert_valid_chunks_or_input_error(path, **request_fields):
    with suppress(InputError):
        for chunk in read_chunks(path, label="y", **request_fields):
            chunk.inputs.validate(full=True)
            assert len(chunk.labels.to_pylist()) == chunk.inputs.num_rows == chunk.row_count > 0
            collect_notices(chunk)


@pytest.mark.parametrize("name", CONTENT_BY_FILE_NAME)
@fuzz_settings
@given(edits=EDITS)
def test_corrupt_file_is_read_or_rejected(write_file, name, edits):
    assert_valid_chunks_or_input_error(write_file(apply_edits(CONTENT_BY_FILE_NAME[name], edits), name))


@fuzz_settings
@given(edits=EDITS)
def test_corrupt_sheet_in_valid_archive_is_read_or_rejected(write_file, edits):
    members = build_workbook_members(events=[list(ROWS[0]), *(row.values() for row in ROWS)])
    sheet_path = "xl/worksheets/events.xml"
    assert_valid_chunks_or_input_error(
        write_file(encode_zip(members | {sheet_path: apply_edits(members[sheet_path].encode(), edits)}), "data.xlsx")
    )


@fuzz_settings
@given(st.lists(st.sampled_from([*SYNTAX_BYTES, b"y", b"1"]), max_size=30), st.booleans())
def test_arbitrary_text_is_read_or_rejected(write_file, tokens, header):
    assert_valid_chunks_or_input_error(write_file(b"".join(tokens), "data"), header=header, require_label=True)
