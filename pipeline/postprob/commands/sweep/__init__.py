"""The `sweep` command: one ordinary run for each combination of data set, model, settings and seed."""
