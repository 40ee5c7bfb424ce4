"""The registry of file formats. To add a format, write its reader in `formats` and add an entry to `FILE_FORMATS`."""

from dataclasses import dataclass
from importlib import import_module
from types import ModuleType


@dataclass(frozen=True)
class FileFormat:
    """How to recognize a file format, and which module reads it."""

    name: str
    """The identifier of the format. Sweep manifests store it, so it must not change."""
    module_name: str
    """The reader's module in `postprob.sources.formats`."""
    suffixes: tuple[str, ...]
    """The file name suffixes, in lower case. Messages show the first one."""
    is_text: bool = False
    """Whether the reader takes a `TextStream`. Only text formats can be compressed or read from a pipe."""
    magic_numbers: tuple[bytes, ...] = ()
    """The prefixes that identify a binary file with an unknown suffix."""
    text_signature: bytes | None = None
    """A regular expression whose match at the start identifies text with an unknown suffix."""

    def import_reader(self) -> ModuleType:
        """Import the reader on first use, so that start-up does not load the libraries of unused formats."""
        return import_module(f"postprob.sources.formats.{self.module_name}")


_NUMBER = rb"(?>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
_LIBSVM_SIGNATURE = (
    rb"(?:\s|#.*\n|NUMBER[ \t]*\r?\n)*+"  # Comments, and lines whose features are all 0.
    rb"(?:NUMBER(?:,NUMBER)*[ \t]+)?(?:qid:\d+[ \t]+)?(?:\d+:NUMBER[ \t]*)++[#\r\n]"
).replace(b"NUMBER", _NUMBER)
# This must not match text that is delimited by "|", whose delimiters have a space on both sides or on neither.
_VOWPAL_WABBIT_SIGNATURE = (
    rb"\s*+(?:(?:NUMBER(?::NUMBER)* +)++(?:'[^\s|]* *|[^\s|]*)\|[^\s|]+ +[^\s|]"  # 1 |item red
    rb"|(?:NUMBER(?::NUMBER)* +)++(?:'[^\s|]* *)?\|(?!.* \| ) +[^\s|]+ +[^\s|]"  # 1 | red round
    rb"|(?:NUMBER *)*+(?:'[^\s|]* *)?\|[^\s|]*+(?: +[^\s|]++)*? +(?!\d+:\d\d\b)[^\s|:]++:NUMBER\s)"  # |item size:2
).replace(b"NUMBER", _NUMBER)

DEFAULT_TEXT_FORMAT = FileFormat("delimited", "delimited", (".csv", ".tsv", ".tab", ".psv"), is_text=True)
"""The format of text that matches no `text_signature`."""

FILE_FORMATS = (
    FileFormat("parquet", "parquet", (".parquet", ".pq", ".parq"), magic_numbers=(b"PAR1",)),
    FileFormat(
        "ipc", "arrow_ipc", (".arrow", ".arrows", ".feather", ".ipc"), magic_numbers=(b"ARROW1", b"\xff\xff\xff\xff")
    ),
    DEFAULT_TEXT_FORMAT,
    FileFormat(
        "json_lines",
        "json_lines",
        (".jsonl", ".ndjson", ".json"),
        is_text=True,
        text_signature=rb'\s*(\[\s*)?\{\s*["}]',
    ),
    FileFormat("workbook", "workbook", (".xlsx", ".xlsm", ".xls", ".ods")),
    FileFormat("arff", "arff", (".arff",), is_text=True, text_signature=rb"(?i)(\s|%.*\n)*+@relation\s"),
    FileFormat("libsvm", "libsvm", (".libsvm", ".svm", ".svmlight"), is_text=True, text_signature=_LIBSVM_SIGNATURE),
    FileFormat("vowpal_wabbit", "vowpal_wabbit", (".vw",), is_text=True, text_signature=_VOWPAL_WABBIT_SIGNATURE),
    FileFormat("npy", "numpy_arrays", (".npy", ".npz"), magic_numbers=(b"\x93NUMPY",)),
)

FORMAT_BY_SUFFIX = {suffix: file_format for file_format in FILE_FORMATS for suffix in file_format.suffixes}
