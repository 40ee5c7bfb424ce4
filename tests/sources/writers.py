"""Encode rows as the bytes of a file in each supported format."""

import csv
import gzip
import io
import json
import lzma
import zipfile
from datetime import datetime
from xml.sax.saxutils import escape

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def encode_csv(rows, delimiter=","):
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, list(rows[0]), delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    return buffer.getvalue().encode()


def encode_json_lines(rows):
    return "".join(json.dumps(row, default=str) + "\n" for row in rows).encode()


def encode_parquet(rows, **options):
    buffer = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), buffer, **options)
    return buffer.getvalue()


def encode_ipc(rows, create_writer=pa.ipc.new_file):
    buffer = io.BytesIO()
    table = pa.Table.from_pylist(rows)
    with create_writer(buffer, table.schema) as writer:
        writer.write_table(table, max_chunksize=700)
    return buffer.getvalue()


def encode_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def encode_npz(**arrays):
    return encode_zip({f"{name}.npy": encode_npy(array) for name, array in arrays.items()})


def encode_npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def _format_cell_xml(value, reference):
    if value is None:
        return ""
    if isinstance(value, bool):
        return f'<c r="{reference}" t="b"><v>{value:d}</v></c>'
    if isinstance(value, datetime):
        return f'<c r="{reference}" t="d"><v>{value.isoformat()}</v></c>'
    if isinstance(value, int | float):
        return f'<c r="{reference}"><v>{value!r}</v></c>'
    return f'<c r="{reference}" t="inlineStr"><is><t>{escape(str(value))}</t></is></c>'


def _format_row_xml(row_number, values):
    cells = (_format_cell_xml(value, f"{chr(ord('A') + index)}{row_number}") for index, value in enumerate(values))
    return f'<row r="{row_number}">{"".join(cells)}</row>'


def build_workbook_members(**sheets):
    """Return the zip members of a minimal .xlsx file. Each keyword is the name of a sheet, and its value the rows."""
    namespace = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

    def format_relationship(relationship_id, type_name, target):
        return f'<Relationship Id="{relationship_id}" Type="{namespace}/{type_name}" Target="{target}"/>'

    root_relationship = format_relationship("a", "officeDocument", "xl/workbook.xml")
    sheet_relationships = "".join(format_relationship(name, "worksheet", f"worksheets/{name}.xml") for name in sheets)
    sheet_elements = "".join(
        f'<sheet name="{name}" sheetId="{sheet_id}" r:id="{name}"/>' for sheet_id, name in enumerate(sheets, 1)
    )
    members = {
        "_rels/.rels": f"<Relationships>{root_relationship}</Relationships>",
        "xl/workbook.xml": f'<workbook xmlns:r="{namespace}"><sheets>{sheet_elements}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": f"<Relationships>{sheet_relationships}</Relationships>",
    }
    for name, rows in sheets.items():
        row_elements = "".join(_format_row_xml(row_number, row) for row_number, row in enumerate(rows, 1))
        members[f"xl/worksheets/{name}.xml"] = f"<worksheet><sheetData>{row_elements}</sheetData></worksheet>"
    return members


def encode_workbook(**sheets):
    return encode_zip(build_workbook_members(**sheets))


FILES = {
    "data.csv": encode_csv,
    "data.tsv": lambda rows: encode_csv(rows, "\t"),
    "data.csv.gz": lambda rows: gzip.compress(encode_csv(rows), mtime=0),
    "data.csv.xz": lambda rows: lzma.compress(encode_csv(rows), preset=0),
    "data.zip": lambda rows: encode_zip({"data.csv": encode_csv(rows)}),
    "data.jsonl": encode_json_lines,
    "data.jsonl.zst": lambda rows: pa.compress(encode_json_lines(rows), "zstd", asbytes=True),
    "data.json": lambda rows: json.dumps(rows, default=str, indent=1).encode(),
    "data.parquet": encode_parquet,
    "groups.parquet": lambda rows: encode_parquet(rows, row_group_size=max(2, len(rows) // 20)),
    "parquet-without-suffix": encode_parquet,
    "data.arrow": encode_ipc,
    "data.arrows": lambda rows: encode_ipc(rows, pa.ipc.new_stream),
    "data.xlsx": lambda rows: encode_workbook(events=[list(rows[0]), *(row.values() for row in rows)]),
}
