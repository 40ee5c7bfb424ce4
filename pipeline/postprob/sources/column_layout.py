"""Match the column names of a source to the names in a `ReadRequest`."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches

from postprob.schema.column_names import normalize_column_name
from postprob.schema.columns import Column
from postprob.schema.errors import InputError, suggest_names
from postprob.sources.errors import abbreviate_text
from postprob.sources.limits import check_column_count
from postprob.sources.request import ReadRequest

_MIN_MISSPELLING_SIMILARITY = 0.8


class ColumnLayout:
    """The columns of a source during one pass: their resolved names, their roles, and the kinds declared so far."""

    def __init__(self, source_name: str, request: ReadRequest) -> None:
        self.source_name = source_name
        self.request = request
        self.columns: dict[str, Column] = dict(request.columns)

        self._spellings_by_normalized_name: dict[str, list[str]] = {}
        for input_name in (*request.columns, *request.required):
            self._register_spelling(input_name)

        self.label_name = request.label
        self.id_name = request.id
        self.known_at_name = request.known_at
        self.time_name = request.time
        if self.time_name is not None and self.time_name not in request.columns:
            # The time column may also be an input, whose spelling takes precedence.
            self.time_name = next(iter(self._get_spellings(self.time_name)), self.time_name)

        role_names = (self.label_name, self.id_name, self.time_name, self.known_at_name)
        for name in (*role_names, *request.ignore):
            if name is not None:
                self._register_spelling(name)
        self._role_names = set(role_names) - {None}
        self._ignored_names = set(request.ignore)
        self._non_input_names = self._ignored_names | {self.label_name, self.id_name, self.known_at_name}

    def is_input(self, name: str) -> bool:
        """Return whether the column is an input, or will be declared as one when it has a value."""
        is_requested = not self.request.skip_undeclared or name in self.columns or name in self.request.required
        return is_requested and name not in self._non_input_names

    def is_selected(self, name: str) -> bool:
        """Return whether a reader must read the column."""
        return name in self._role_names or self.is_input(name)

    def is_categorical(self, name: str) -> bool:
        """Return whether the column is the label or a declared category, and so is best read dictionary-encoded."""
        return name == self.label_name or self.columns.get(name) == Column("category")

    def select_columns(self, header: Sequence[str]) -> dict[str, int]:
        """Resolve and validate `header`. Return the index in it of each column to read, by resolved name."""
        names = self.resolve_names(header)
        self.check_required_columns(dict.fromkeys(names))
        return {name: index for index, name in enumerate(names) if self.is_selected(name)}

    def resolve_names(self, header: Sequence[str]) -> list[str]:
        """Return the unique name that chunks use for each column of `header`.

        A blank name becomes the column's number. A name takes a known spelling with the same normalized form, unless
        another column matches that spelling exactly. A repeated name gets a suffix, as in "x (2)".
        """
        check_column_count(self.source_name, len(header))
        header = [name.strip() or str(column_number) for column_number, name in enumerate(header, 1)]
        header_names = set(header)
        resolved_names: dict[str, None] = {}  # This is an ordered set.
        for name in header:
            spellings = self._get_spellings(name)
            if name not in spellings:
                unclaimed = (other for other in spellings if other not in header_names and other not in resolved_names)
                name = next(unclaimed, name)
            if name in resolved_names and name in self._role_names:
                raise InputError(f'{self.source_name}: two columns are called "{name}"', "Rename one of them.")
            unique_name = _make_name_unique(name, resolved_names)
            if name in self._ignored_names:
                self._ignored_names.add(unique_name)
                self._non_input_names.add(unique_name)
            self._register_spelling(unique_name)
            resolved_names[unique_name] = None
        return list(resolved_names)

    def check_required_columns(self, present_names: Collection[str]) -> None:
        """Raise `InputError` if a column that the request needs is absent. Unset an optional id that is absent."""
        request = self.request
        if not request.require_id and self.id_name not in present_names:
            self.id_name = None
        is_label_required = request.require_label or self._has_name_similar_to_label(present_names)
        required_names = [
            self.label_name if is_label_required else None,
            self.id_name,
            self.time_name,
            self.known_at_name,
            *request.required,
            *(request.ignore if request.check_ignored else ()),
        ]
        for name in required_names:
            if name is not None and name not in present_names:
                raise self._create_missing_column_error(name, present_names)

    def _has_name_similar_to_label(self, present_names: Collection[str]) -> bool:
        if not self.label_name:
            return False
        undeclared_names = [normalize_column_name(name) for name in present_names if name not in self.columns]
        normalized_label_name = normalize_column_name(self.label_name)
        return bool(get_close_matches(normalized_label_name, undeclared_names, cutoff=_MIN_MISSPELLING_SIMILARITY))

    def _create_missing_column_error(self, missing_name: str, present_names: Collection[str]) -> InputError:
        remedy = suggest_names(missing_name, map(abbreviate_text, present_names)) or "The source has no columns."
        has_numeric_name = any(name.replace(".", "").isdigit() for name in (missing_name, *present_names))
        if self.request.header and has_numeric_name:
            remedy += " If the file has no header row, give --no-header."
        return InputError(f'{self.source_name}: there is no column "{missing_name}"', remedy)

    def _get_spellings(self, name: str) -> list[str]:
        """Return the known names that have the same normalized form as `name`, in order of registration."""
        return self._spellings_by_normalized_name.get(normalize_column_name(name), [])

    def _register_spelling(self, name: str) -> None:
        spellings = self._spellings_by_normalized_name.setdefault(normalize_column_name(name), [])
        if name not in spellings:
            spellings.append(name)


def _make_name_unique(name: str, used_names: Collection[str]) -> str:
    unique_name = name
    occurrence = 1
    while unique_name in used_names:
        occurrence += 1
        unique_name = f"{name} ({occurrence})"
    return unique_name
