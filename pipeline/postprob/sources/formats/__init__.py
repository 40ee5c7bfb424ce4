"""One reader for each format, and the helper modules that readers share.

A reader is registered in `postprob.sources.file_formats` and imported on first use. It yields `CellBlock`s from one
function: `read_text(stream, layout)` for a text format, or `read_file(file, layout)` for a binary format. It passes
its column names to `layout.select_columns`, and finds the read options in `layout.request`.
"""
