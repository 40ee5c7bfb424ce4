"""Convert categories and text to hashes, by frozen Unicode tables, so that no result depends on the interpreter."""
