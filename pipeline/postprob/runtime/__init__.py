"""The open run: ingest events, commit them, take snapshots and recover. Start at `open_run.py`."""
