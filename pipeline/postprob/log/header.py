"""The contents of `header.json`: the versions that a run was written with, and its model."""

from collections.abc import Mapping
from dataclasses import dataclass

from postprob.schema.changes import JsonObject

FORMAT_VERSION = 2
"""The format of new runs. A format-1 run keeps its header, and continues with format-2 commits."""


@dataclass(frozen=True)
class LogHeader:
    """The field names are the keys of the JSON object."""

    format: int
    """The version of the log's file format."""
    arithmetic: int
    """The arithmetic version that computes the run's decisions."""
    postprob: str
    """The release that created the run."""
    plugins: Mapping[str, str]
    """The version of each plug-in that `model` uses."""
    model: JsonObject
    """The model's tables, with every default written out. Only the run's arithmetic version can interpret them."""
