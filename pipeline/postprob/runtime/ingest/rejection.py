"""A row that cannot be ingested. The rows before it are logged, and then its error is raised."""

from dataclasses import dataclass

from postprob.schema.errors import InputError


@dataclass(frozen=True, order=True)
class RejectedRow:
    row_index: int
    """The index within its chunk."""
    problem: str
    remedy: str

    def create_error(self, source_name: str, chunk_offset: int) -> InputError:
        return InputError(f"{source_name}, row {chunk_offset + self.row_index + 1}: {self.problem}", self.remedy)
