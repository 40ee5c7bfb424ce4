"""The arguments and options that several commands share, as parameter annotations for Typer."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, cast, get_args

from typer import Argument, Option

from postprob.schema.errors import InputError
from postprob.schema.options import select_options

if TYPE_CHECKING:
    from postprob.schema.columns import ColumnKind

T = TypeVar("T")

MODEL_METAVAR = "auto|bayes|richards|FILE.toml"
ENGINE_PANEL = "Engine (no effect on results)"
LATE_LABELS_PANEL = "Late labels"
FILES_PANEL = "Reading files"

Run = Annotated[str, Argument(metavar="RUN", help="The run directory, or its URI on object storage.")]
Data = Annotated[list[str], Argument(metavar="DATA", help="Files, directories, globs or URIs; - is standard input.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Head = Annotated[str | None, Option(metavar="HASH", help="Ignore all that was logged after this head or receipt.")]
Plugins = Annotated[list[str] | None, Option("--plugin", metavar="FILE", help="A Python file that defines plugins.")]

Label = Annotated[str | None, Option("--label", metavar="COLUMN", help="The column that contains the label.")]
Id = Annotated[str | None, Option("--id", metavar="COLUMN", help="The column that identifies each input.")]
Ignore = Annotated[list[str] | None, Option(metavar="COLUMN", help="A column that is never read or stored.")]
Kind = Annotated[list[str] | None, Option(metavar="COLUMN=KIND", help="Declare a column's kind.")]
Memory = Annotated[str | None, Option(metavar="SIZE", help="The limit on a model's learned state. Default: 1GB.")]

Delay = Annotated[
    int | None, Option(metavar="N", help="Learn each label N inputs late.", rich_help_panel=LATE_LABELS_PANEL)
]
Time = Annotated[
    str | None, Option(metavar="COLUMN", help="The arrival time of each input.", rich_help_panel=LATE_LABELS_PANEL)
]
KnownAt = Annotated[
    str | None, Option(metavar="COLUMN", help="The arrival time of each label.", rich_help_panel=LATE_LABELS_PANEL)
]
Horizon = Annotated[
    int | None,
    Option(
        metavar="N",
        help="The maximum number of inputs between an input and its label.",
        rich_help_panel=LATE_LABELS_PANEL,
    ),
]

Address = Annotated[
    str | None, Option("--address", metavar="ADDRESS", help="A Ray cluster to join.", rich_help_panel=ENGINE_PANEL)
]


def _declare_option(value_type: type, panel: str, help: str, *flags: str, metavar: str | None = None) -> Any:
    return Annotated[value_type | None, Option(*flags, metavar=metavar, help=help, rich_help_panel=panel)]


_SHARED_OPTIONS = {
    "engine": _declare_option(str, ENGINE_PANEL, "Where the actors run. Default: local.", metavar="local|ray"),
    "address": Address,
    "shards": _declare_option(int, ENGINE_PANEL, "The number of shards.", metavar="N"),
    "extractors": _declare_option(int, ENGINE_PANEL, "The number of parallel extractors.", metavar="N"),
    "batch_size": _declare_option(int, ENGINE_PANEL, "The number of events per batch.", metavar="N"),
    "encoding": _declare_option(str, FILES_PANEL, "The encoding of text files. Default: utf-8.", metavar="NAME"),
    "header": _declare_option(
        bool, FILES_PANEL, "Without a header row, the columns are named 1, 2, 3...", "--header/--no-header"
    ),
    "separator": _declare_option(str, FILES_PANEL, "The field separator of delimited text.", metavar="CHARACTER"),
    "quoting": _declare_option(
        str, FILES_PANEL, "How a quote is escaped inside quotes, if at all.", metavar="double|backslash|none"
    ),
    "decimal": _declare_option(str, FILES_PANEL, "The decimal separator.", metavar=".|,"),
    "day_first": _declare_option(
        bool, FILES_PANEL, "How to parse a date such as 01/02/2024.", "--day-first/--month-first"
    ),
    "time_format": _declare_option(str, FILES_PANEL, "The format of times, such as %d.%m.%y.", metavar="FORMAT"),
    "time_unit": _declare_option(str, FILES_PANEL, "The unit of times that are numbers.", metavar="s|ms|us|ns"),
    "time_zone": _declare_option(str, FILES_PANEL, "The time zone, such as Europe/Berlin.", metavar="ZONE"),
    "sheet": _declare_option(str, FILES_PANEL, "The worksheet to read.", metavar="NAME"),
}
"""The Typer annotation for each key of `EngineOptions` and `FileOptions`."""


def add_shared_options(handler: Callable[..., T]) -> Callable[..., T]:
    """Give `handler` a flag for each key of `Group` in its last parameter, `**shared_options: Unpack[Group]`.

    The handler receives only those that the user gave, so that a run's own read options apply to the others.
    """
    *own_parameters, group_parameter = signature(handler).parameters.values()
    [group] = get_args(group_parameter.annotation)
    shared_parameters = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=_SHARED_OPTIONS[name])
        for name in group.__annotations__
    ]
    parameters = [*own_parameters, *shared_parameters]

    @wraps(handler)
    def call_handler(**arguments: Any) -> T:
        own_arguments = {parameter.name: arguments.pop(parameter.name) for parameter in own_parameters}
        return handler(**own_arguments, **select_options(arguments, group))

    call_handler.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    call_handler.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call_handler


def parse_column_kinds(declarations: list[str] | None) -> "dict[str, ColumnKind] | None":
    """Parse the `COLUMN=KIND` values of `--kind`. The kinds themselves are validated with the model."""
    if not declarations:
        return None
    kind_by_column = {}
    for declaration in declarations:
        column_name, separator, kind = declaration.rpartition("=")
        if not separator:
            raise InputError(
                f'--kind cannot be "{declaration}"',
                "Use COLUMN=KIND, with number, category, text, time, array or sparse.",
            )
        kind_by_column[column_name] = cast("ColumnKind", kind.lower())
    return kind_by_column
