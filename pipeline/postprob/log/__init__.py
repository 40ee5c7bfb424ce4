"""The log: a header, a hash chain of commits that name Arrow data files, and a journal. See docs/log.md."""
