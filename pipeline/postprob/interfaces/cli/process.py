"""Process-wide setup for a command. The library itself never changes the application's logging."""

from collections.abc import Sequence

from postprob.interfaces.cli.terminal import print_notice
from postprob.schema.terminal_text import configure_diagnostics


def configure_process(plugin_paths: Sequence[str] | None = None, verbose: bool = False) -> None:
    """Send diagnostics and the compilation notice to standard error, and load the plugins in `plugin_paths`."""
    from postprob.model.plugins import load_plugin
    from postprob_primitives.jit import on_first_compile

    configure_diagnostics(verbose)
    on_first_compile(lambda: print_notice("Compiling kernels for this machine. This is done once."))
    for path in plugin_paths or ():
        load_plugin(path)
