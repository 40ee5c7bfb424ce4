"""The run's index: what a writer would otherwise compute from the whole log. Start at `run_index.py`."""
