"""Convert a dict to the cells of the run's columns, and infer the columns that are new in it."""

from collections.abc import Mapping
from typing import Any

from postprob.model.configuration import ModelConfiguration
from postprob.model.references import check_first_input
from postprob.schema.changes import JsonObject
from postprob.schema.column_names import normalize_column_name
from postprob.schema.columns import Column
from postprob.sources import OTHER_KEYS, KeyRoles, ReadRequest, convert_row, infer_row_columns, route_keys

Row = Mapping[Any, Any]


class RowConverter:
    def __init__(self, configuration: ModelConfiguration, read_options: JsonObject) -> None:
        model = configuration.model
        self.request = ReadRequest(time=model.time, **read_options)
        self._model, self._required_columns = model, configuration.planner.required_columns
        self._roles = KeyRoles(
            non_inputs=tuple(filter(None, (model.label, model.id, model.known_at))),
            ignored=tuple(model.ignore),
            required=(*self._required_columns, *model.audit, *model.columns, *filter(None, [model.time])),
        )
        self._non_input_names = set(map(normalize_column_name, (*self._roles.non_inputs, *self._roles.ignored)))
        self._known_keys: set[Any] = set()
        """Keys that are not exactly a column's name, but are known to declare no column."""

    def has_only_known_keys(self, row: Row, columns: Mapping[str, Column]) -> bool:
        return row.keys() <= columns.keys() or row.keys() - self._known_keys <= columns.keys()

    def convert_declared_columns(self, row: Row, columns: Mapping[str, Column]) -> list[Any]:
        """Return the row's cells. Its other keys go to the sparse column if there is one, and are otherwise dropped."""
        return convert_row(
            route_keys(row, columns, self._roles) if OTHER_KEYS in columns else row, columns, self.request
        )

    def convert_with_new_columns(
        self, row: Row, columns: Mapping[str, Column], declaration_count: int
    ) -> tuple[list[Any], dict[str, Column]]:
        """Return the row's cells, and `columns` followed by the row's new columns, spelled as the model spells them."""
        inputs = route_keys(row, columns, self._roles, declaration_count)
        inferred = infer_row_columns(inputs, columns, self.request)
        spellings = {normalize_column_name(name): name for name in self._required_columns} if inferred else {}
        new_columns = {spellings.get(normalize_column_name(name), name): column for name, column in inferred.items()}
        all_columns = {**columns, **new_columns}
        return convert_row(inputs, all_columns, self.request), all_columns

    def remember_keys(self, row: Row, declared_columns: Mapping[str, Column]) -> None:
        self._known_keys |= {key for key in row if str(key) in declared_columns or self._is_non_input(key)}

    def check_first_row(self, row: Row) -> None:
        check_first_input(self._model, self._required_columns, row)

    def _is_non_input(self, key: object) -> bool:
        return normalize_column_name(str(key)) in self._non_input_names
