"""`run`: decide on each input of some data, learn its label, and log both."""

from contextlib import closing
from typing import Unpack

from postprob.log.storage import Location
from postprob.model.loading import ModelSource, prefix_model_errors
from postprob.runtime.opening import open_run
from postprob.runtime.requests import IngestSources
from postprob.runtime.summary import Summary, Watcher
from postprob.schema.options import FileOptions, RunOptions, select_options, validate_options
from postprob.sources import is_external_data, open_sources

_LARGE_INPUT_BYTES = 4 << 20
"""Below this size, more shards cost more CPU time than they save in elapsed time."""


def run(
    data: object,
    model: ModelSource | None = None,
    *,
    out: Location | None = None,
    resume: bool = False,
    watch: Watcher | None = None,
    **options: Unpack[RunOptions],
) -> Summary:
    """Decide on each input of `data` in order, learn its label, and log both in the directory `out`.

    `model` is a preset's name, a TOML file, or the same as a dict. The default is `auto`, or the run's own model.
    With `resume=True`, a run in `out` continues, the rows that it already has are skipped, and the whole run is scored.
    """
    validate_options(options, RunOptions)
    sources = open_sources(data)
    has_large_input = sum(source.size_bytes for source in sources) > _LARGE_INPUT_BYTES
    file_options = select_options(options, FileOptions)
    request = IngestSources(
        sources, file_options, resume=True, keep_decisions=not is_external_data(data), watcher=watch
    )
    opened = open_run(model, out, options, resume=resume, has_large_input=has_large_input)
    with closing(opened), prefix_model_errors(model):
        return opened.execute(request)
