"""Turn sources and single calls into events: declare columns, deduplicate ids and labels, delay labels."""
