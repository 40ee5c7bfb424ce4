"""Name the Unicode version as the cause of a replay mismatch.

Arithmetic 1 splits text into words with the interpreter's Unicode tables, and its runs do not record their version.
Letters that were added after Unicode 14 are separators under Python 3.11, so text with them cannot replay everywhere.
"""

import unicodedata

from postprob.engines.pipeline import ActorPipeline
from postprob.log.reader import LogReader


def describe_unicode_dependence(pipeline: ActorPipeline, log: LogReader, t: int) -> str | None:
    """Return a remedy if the text up to input `t` has a character that Python versions may tokenize differently."""
    if pipeline.arithmetic.version != 1:
        return None
    columns = [extraction.columns[0] for extraction in pipeline.plan.extractions if extraction.kind == "words"]
    for number in range(1, log.find_segment_number(t) + 1) if columns else ():
        for texts in log.read_segment(number).read_events(columns).inputs.columns:
            characters = set("".join(texts.drop_null().to_pylist()))
            if character := max(filter(_may_be_recent_letter, characters), default=None):
                return (
                    f"The run has text with U+{ord(character):04X}, which Unicode versions may split into words "
                    f"differently, and this Python has Unicode {unicodedata.unidata_version}. "
                    "Open the run with the Python version that wrote it."
                )
    return None


def _may_be_recent_letter(character: str) -> bool:
    """Return whether it is unassigned here, or a word character newer than 3.2, the only old version Python has."""
    is_recent = unicodedata.ucd_3_2_0.category(character) == "Cn"
    return is_recent and (character.isalnum() or unicodedata.category(character) == "Cn")
