"""The errors that users see. Each says what is wrong, where, and what to do."""

import re
from collections.abc import Iterable
from difflib import get_close_matches


class PostprobError(Exception):
    """An error with a `problem` and a `remedy`, which are printed on separate lines."""

    exit_status = 2

    def __init__(self, problem: str, remedy: str = "") -> None:
        super().__init__(problem, remedy)
        self.problem = problem
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.problem}\n{self.remedy}".rstrip()


class InputError(PostprobError, ValueError):
    """The data or an argument is invalid."""


class ModelError(PostprobError, ValueError):
    """The model is invalid, or does not fit the data or the run."""


class StorageError(PostprobError):
    """A file cannot be read or written."""


class EngineError(PostprobError):
    """The actors cannot be started, or are lost repeatedly."""


class DamageError(PostprobError):
    """The stored bytes differ from those that were written."""

    exit_status = 1


def suggest_names(name: str, known_names: Iterable[str]) -> str:
    """Return a sentence that lists the known names most similar to `name`."""
    by_casefold = {known.casefold(): known for known in known_names}
    matches = get_close_matches(name.casefold(), by_casefold, n=5, cutoff=0)
    return f"The nearest names: {', '.join(by_casefold[match] for match in matches)}." if matches else ""


def redact_credentials(text: str) -> str:
    """Remove the user, the password and the query string from every URI in `text`."""
    return re.sub(r"(://[^\s?]*)\?\S*", r"\1", re.sub(r"://\S*@", "://", text))
