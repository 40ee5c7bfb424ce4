"""The error for an invalid cell, and the formatting of cell values in messages."""

from postprob.schema.columns import ColumnKind

WRONG_KIND_REMEDY = "Correct the value, or give --kind COLUMN=category or --ignore COLUMN."

_KIND_DESCRIPTIONS = {"number": "a number", "time": "a date or a time", "array": "an array of numbers"}
_MAX_QUOTED_LENGTH = 60


class CellError(ValueError):
    """A cell that cannot be converted. The caller that knows its source and column reports it as an `InputError`.

    `problem` completes a sentence whose subject is the value. In `remedy`, COLUMN is a placeholder for the column's
    name. `row_index` is relative to the array that was being converted.
    """

    def __init__(self, problem: str, remedy: str, row_index: int = 0) -> None:
        super().__init__(problem)
        self.problem = problem
        self.remedy = remedy
        self.row_index = row_index

    def format_message(self, column_name: str, value: object) -> tuple[str, str]:
        """Return the problem and the remedy with `column_name` and `value` filled in."""
        subject = "an empty cell" if value is None else f'"{abbreviate_text(str(value))}"'
        shell_argument = column_name if column_name.replace("_", "").isalnum() else f'"{column_name}"'
        return f'column "{column_name}": {subject} {self.problem}', self.remedy.replace("COLUMN", shell_argument)


def create_wrong_kind_error(expected_kind: ColumnKind, row_index: int = 0) -> CellError:
    """Return the error for a value that cannot be converted to a number, a time or an array."""
    return CellError(f"is not {_KIND_DESCRIPTIONS[expected_kind]}", WRONG_KIND_REMEDY, row_index)


def abbreviate_text(text: str) -> str:
    """Truncate `text` and escape its unprintable characters, so that it is safe to write to a terminal."""
    prefix = text[:_MAX_QUOTED_LENGTH]
    escaped = "".join(character if character.isprintable() else repr(character)[1:-1] for character in prefix)
    return f"{escaped}..." if len(text) > _MAX_QUOTED_LENGTH else escaped
