import pytest


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes text or bytes to a file, without newline translation, and returns its path."""

    def write_content(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content


@pytest.fixture
def small_blocks(monkeypatch):
    """Reduce the block sizes, so that a file of a few thousand rows spans several blocks."""
    monkeypatch.setattr("postprob.sources.formats.text_stream.PYTHON_SEGMENT_BYTES", 20_000)
    monkeypatch.setattr("postprob.sources.formats.delimited.ARROW_SEGMENT_BYTES", 20_000)
    monkeypatch.setattr("postprob.sources.formats.json_lines.PYTHON_SEGMENT_BYTES", 50_000)
    monkeypatch.setattr("postprob.sources.limits.MAX_BLOCK_ROW_COUNT", 1_500)
