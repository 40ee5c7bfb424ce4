"""`label`: add labels that arrived after their inputs, matched by id."""

from contextlib import closing
from typing import Unpack

from postprob.log.reader import LogReader
from postprob.log.storage import Location
from postprob.runtime.logged_model import load_logged_model
from postprob.runtime.opening import open_run
from postprob.runtime.requests import IngestLabels
from postprob.runtime.summary import Summary
from postprob.schema.options import FileOptions, ReadOptions, select_options, validate_options
from postprob.sources import ReadRequest, open_sources


def label(
    run: Location,
    data: object,
    *,
    correct: bool = False,
    id: str | None = None,
    label: str | None = None,
    **options: Unpack[ReadOptions],
) -> Summary:
    """Log and learn each label in `data` for the input that has its id.

    A label for an unknown id is skipped. So is one that contradicts an earlier label, unless `correct=True`.
    `id` and `label` name the columns of `data`, if they differ from the run's.
    """
    validate_options(options, ReadOptions)
    sources, model = open_sources(data), load_logged_model(LogReader(run))
    read_request = ReadRequest(
        label=label or model.label,
        id=id or model.id or "id",
        skip_undeclared=True,
        **select_options(options, FileOptions),
    )
    with closing(open_run(None, run, options)) as opened:
        return opened.execute(IngestLabels(sources, read_request, allow_correction=correct))
