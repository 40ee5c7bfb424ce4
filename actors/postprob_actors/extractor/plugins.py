"""Call plug-in characteristics: a stateless function of whole columns, or a stateful object that gets rows in order."""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa

from postprob_actors.messages import ADVANCES_HISTORY, AWAITS_LABEL, DECIDES, LEARNS, RowMetadata, State, StateItems
from postprob_actors.plan import Extraction, Plan
from postprob_actors.plugin_errors import wrap_plugin_errors
from postprob_primitives.jit import Array


def fill_plugin_values(extraction: Extraction, columns: list[pa.Array], plan: Plan, out: Array) -> None:
    """Fill `out[0]` with the results of a stateless plug-in for `columns`."""
    options = extraction.options
    arguments = [column.dictionary_decode() if pa.types.is_dictionary(column.type) else column for column in columns]
    if not options["arrow"]:
        arguments = [column.to_numpy(zero_copy_only=False) for column in arguments]
    with wrap_plugin_errors(_describe_plugin(extraction)):
        results = options["code"](*arguments, **options["settings"])
        if hasattr(results, "to_pylist"):
            results = results.to_pylist()
        if len(results) != out.shape[1]:
            raise ValueError(f"it returned {len(results)} values for {out.shape[1]} inputs")
        if plan.values[extraction.first_value_index].value_type == "number":
            out[0] = np.asarray(results, np.float64)
            _check_magnitudes(out[0], plan)
        else:
            out[0] = [_hash_category(result, plan) for result in results]


class StatefulPlugin:
    """Wraps an instance of a plug-in class.

    For each input it calls `value(*cells)` and then `observe(*cells)`. When the input's label arrives, it calls
    `learn(label, *cells)`. `observe` and `learn` are optional.
    """

    def __init__(self, extraction: Extraction, plan: Plan) -> None:
        self.value_index = extraction.first_value_index
        self._plan = plan
        self._is_numeric = plan.values[self.value_index].value_type == "number"
        self._description = _describe_plugin(extraction)
        self._pending_cells: dict[str, Sequence[Any]] = {}
        """The cells of each pending input, by slot index. The keys are strings, as JSON requires."""
        with wrap_plugin_errors(self._description):
            self._instance = extraction.options["code"](**extraction.options["settings"])

    def fill_values(
        self, rows: RowMetadata, cells_by_input: Iterator[Sequence[Any]], patterns: tuple[str, ...], values: Array
    ) -> None:
        """Fill the plug-in's row of `values`. Each row that decides consumes one item of `cells_by_input`."""
        with wrap_plugin_errors(self._description):
            observe = getattr(self._instance, "observe", None)
            learn = getattr(self._instance, "learn", None)
            for row, (flags, slot) in enumerate(zip(rows.flags.tolist(), rows.slot_index.tolist(), strict=True)):
                if flags & DECIDES:
                    cells = next(cells_by_input)
                    result = self._instance.value(*cells)
                    values[self.value_index, row] = result if self._is_numeric else _hash_category(result, self._plan)
                if observe and flags & ADVANCES_HISTORY:
                    observe(*cells)
                if learn and flags & AWAITS_LABEL:
                    self._pending_cells[str(slot)] = cells
                if learn and flags & LEARNS:
                    labelled_cells = cells if flags & DECIDES else self._pending_cells.pop(str(slot), None)
                    # There are no cells if the input was decided before the plug-in's columns were declared.
                    if labelled_cells is not None:
                        learn(patterns[rows.label[row]], *labelled_cells)
            if self._is_numeric:
                _check_magnitudes(values[self.value_index, rows.flags & DECIDES > 0], self._plan)

    def export_state(self) -> StateItems:
        with wrap_plugin_errors(f"saving the attributes of {self._description} as JSON"):
            attributes_json = json.dumps(vars(self._instance))
            if repr(json.loads(attributes_json)) != repr(vars(self._instance)):
                raise ValueError("use only numbers, text, lists, and dicts whose keys are text")
        pending_json = json.dumps(self._pending_cells, default=_encode_timestamp)
        yield f"own/{self.value_index}", np.frombuffer(attributes_json.encode(), np.uint8)
        yield f"own/{self.value_index}/waiting", np.frombuffer(pending_json.encode(), np.uint8)

    def restore_state(self, state: State) -> None:
        key = f"own/{self.value_index}"
        if key in state:
            with wrap_plugin_errors(f"restoring the attributes of {self._description}"):
                self._instance.__dict__ = json.loads(state[key].tobytes())
            self._pending_cells = json.loads(state[f"{key}/waiting"].tobytes(), object_hook=_decode_timestamp)


def _describe_plugin(extraction: Extraction) -> str:
    return f'the characteristic "{extraction.options["name"]}"'


def _check_magnitudes(numbers: Array, plan: Plan) -> None:
    """Raise `ValueError` if a number is finite, but would overflow later. An infinity falls in an end bin."""
    limit = plan.max_plugin_magnitude
    too_large = numbers[np.isfinite(numbers) & (np.abs(numbers) >= limit)]
    if len(too_large):
        raise ValueError(f"it returned {too_large[0]:g}, expected a magnitude below {limit:g}")


def _hash_category(result: Any, plan: Plan) -> float:
    """Return the hash of a plug-in's categorical result, or NaN if the result is None or NaN."""
    if result is None or result != result:
        return np.nan
    if isinstance(result, float | np.floating) and float(result).is_integer():
        result = int(result)  # NumPy converts a batch of integers to floats if one of them is missing.
    category = str(result).lower() if isinstance(result, bool | np.bool_) else str(result)
    return plan.text_functions.hash_category(category, plan.seed)


def _encode_timestamp(timestamp: datetime) -> dict[str, str]:
    return {"time": timestamp.isoformat()}


def _decode_timestamp(json_object: dict[str, Any]) -> Any:
    """Invert `_encode_timestamp`, and return any other JSON object unchanged."""
    return np.datetime64(json_object["time"], "us").item() if "time" in json_object else json_object
