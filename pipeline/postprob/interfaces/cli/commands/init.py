"""`postprob init`."""

from typing import Annotated, Unpack

from typer import Option

import postprob
from postprob.interfaces.cli import options
from postprob.interfaces.cli.model_file import MODEL_FILE
from postprob.interfaces.cli.terminal import print_json, print_line, write_output
from postprob.schema.options import FileOptions
from postprob.schema.output_file import OutputFile
from postprob.schema.terminal_text import configure_diagnostics


@options.add_shared_options
def handle_init(
    data: options.Data,
    label: options.Label = None,
    out: Annotated[str, Option(metavar="FILE", help="The output file; - is standard output.")] = "model.toml",
    id: options.Id = None,
    ignore: options.Ignore = None,
    as_json: options.Json = False,
    **shared_options: Unpack[FileOptions],
) -> None:
    """Write a commented model file for the data, as a template to edit."""
    configure_diagnostics()
    output = None if out == "-" else OutputFile(out, MODEL_FILE)
    model_text = postprob.init(data, label or "label", id=id, ignore=tuple(ignore or ()), **shared_options)
    if output is not None:
        output.write_text(model_text)

    if as_json:
        print_json({"file": None if output is None else out, "model": model_text})
    elif output is None:
        write_output(model_text)
    else:
        print_line(f"Wrote {out}. Edit it, and give it to `postprob run` as --model.")
