"""One module for each command. Only `run` and `label` write to a run, so the others also work on a live one."""
