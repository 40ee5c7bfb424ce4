"""One module for each command: its options, the call of the public function, and the printed result.

Typer shows the docstring of each `handle_` function as the command's help text.
"""
