"""The model file that `init` and `adapt` write to `--out`."""

from postprob.schema.output_file import OutputKind

MODEL_FILE = OutputKind("model file")
"""An existing one is never replaced, because users edit model files."""
