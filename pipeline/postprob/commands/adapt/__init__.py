"""The `adapt` command: search for a small, fast model, and evaluate it on a holdout."""
