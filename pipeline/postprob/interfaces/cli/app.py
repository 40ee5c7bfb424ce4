"""The Typer application, with its commands in the order that `postprob --help` lists them."""

import typer

from postprob.interfaces.cli.commands.adapt import handle_adapt
from postprob.interfaces.cli.commands.explain import handle_explain
from postprob.interfaces.cli.commands.export import handle_export
from postprob.interfaces.cli.commands.fork import handle_fork
from postprob.interfaces.cli.commands.init import handle_init
from postprob.interfaces.cli.commands.label import handle_label
from postprob.interfaces.cli.commands.predict import handle_predict
from postprob.interfaces.cli.commands.replay import handle_replay
from postprob.interfaces.cli.commands.report import handle_report
from postprob.interfaces.cli.commands.retrain import handle_retrain
from postprob.interfaces.cli.commands.run import handle_run
from postprob.interfaces.cli.commands.sweep import handle_sweep
from postprob.interfaces.cli.commands.verify import handle_verify
from postprob.interfaces.cli.commands.what_if import handle_what_if

app = typer.Typer(
    help="An online Bayesian pattern recognizer that can be audited.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("run")(handle_run)
app.command("init")(handle_init)
app.command("label")(handle_label)
app.command("retrain")(handle_retrain)
app.command("fork")(handle_fork)
app.command("predict")(handle_predict)
app.command("replay")(handle_replay)
app.command("verify")(handle_verify)
app.command("explain")(handle_explain)
app.command("what-if")(handle_what_if)
app.command("report")(handle_report)
app.command("export")(handle_export)
app.command("sweep")(handle_sweep)
app.command("adapt")(handle_adapt)
