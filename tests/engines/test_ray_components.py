"""The parts of the Ray engine that need no cluster: sequence numbers, serialization, notices and imports."""

import logging
import pickle
import re
import sys
import threading
from pathlib import Path
from types import ModuleType

import numpy as np
import pyarrow as pa
import pytest

import postprob
from postprob.engines import ActorLostError
from postprob.engines.messages import ExportState, ExtractColumns, ProcessBlocks, StartActor
from postprob.engines.ray.actor import RayActor
from postprob.engines.ray.notices import redirect_notices_to_diagnostics
from postprob.engines.ray.replies import RemoteFailure
from postprob.engines.ray.serialization import pack_message, unpack_message
from postprob.model.arithmetic import CURRENT_ARITHMETIC, ActorAddress
from postprob.model.configuration import ModelConfiguration
from postprob.schema.columns import DICTIONARY_TYPE
from postprob_actors.plugin_errors import PluginError

EXTRACTOR = ActorAddress("extractor", 0)
DECIDER = ActorAddress("decider", 0)
EXPORT_STATE = pack_message(ExportState())


def create_start_message(combiner_function):
    """Return a `StartActor` message whose plan has `combiner_function` as a plug-in."""
    postprob.combiner("serialized")(combiner_function)
    model = CURRENT_ARITHMETIC.parse_model({"combiner": {"kind": "serialized"}})
    return StartActor(CURRENT_ARITHMETIC, CURRENT_ARITHMETIC.build_plan(ModelConfiguration(model)))


@pytest.mark.parametrize("sequence_numbers", [[0, 2, 3], [0, 0]], ids=["skipped", "repeated"])
def test_out_of_sequence_message_is_rejected(sequence_numbers):
    actor = RayActor(EXTRACTOR, shard_count=1)
    first_result, *later_results = [actor.receive_message(number, EXPORT_STATE) for number in sequence_numbers]
    assert first_result == {}
    assert all(isinstance(result.error, ActorLostError) for result in later_results)


def test_upstream_failure_is_forwarded_and_consumes_a_sequence_number():
    actor = RayActor(EXTRACTOR, shard_count=1)
    failure = RemoteFailure(KeyError(), "")
    assert actor.receive_message(0, pack_message(ProcessBlocks()), failure) is failure
    assert actor.receive_message(1, EXPORT_STATE) == {}


def test_slice_is_serialized_without_its_parent_buffers():
    numbers = np.arange(100_000)
    names = pa.array(numbers.astype(str), mask=numbers % 7 == 0)
    lists = pa.ListArray.from_arrays(np.arange(100_001, dtype=np.int32), numbers * 1.0)
    columns = {"number": numbers * 1.0, "name": names.cast(DICTIONARY_TYPE), "text": names, "array": lists}
    inputs = pa.record_batch(columns).slice(50_000, 10)
    payload = pickle.dumps(pack_message(ExtractColumns(inputs, 10)))
    assert unpack_message(pickle.loads(payload)).inputs.to_pylist() == inputs.to_pylist()
    assert len(payload) < 3000


def test_unpicklable_plugin_raises_a_plugin_error():
    lock = threading.Lock()
    with pytest.raises(PluginError, match=r"sending the plug-ins .* cannot pickle"):
        pack_message(create_start_message(lambda evidence, prior: lock and prior))


def test_plugin_whose_module_is_missing_on_the_worker_raises_a_plugin_error(monkeypatch):
    module = ModuleType("driver_only")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "driver_only", module)
        message = pack_message(create_start_message(lambda evidence, prior: module.combine(evidence, prior)))
    error = RayActor(DECIDER, shard_count=1).receive_message(0, message).error
    assert isinstance(error, PluginError)
    assert "No module named 'driver_only'" in str(error)


def test_notices_become_diagnostics_and_other_output_passes(capsys, caplog):
    original_stream = sys.stdout
    with caplog.at_level(logging.INFO, "postprob"), redirect_notices_to_diagnostics():
        for thread_name, text in [("ray_listen_error_messages", "\x1b[33mnode died"), ("application", "result")]:
            thread = threading.Thread(target=print, args=[text], name=thread_name)
            thread.start()
            thread.join()
        print("repeated notice")
    assert sys.stdout is original_stream
    assert capsys.readouterr().out == "result\n"
    assert re.findall('event="(.*?)"', caplog.text) == ["node died", "repeated notice"]


def test_only_the_private_cluster_uses_private_names_of_ray():
    private_name = re.compile(r"\bray(\.\w+)*(\.| import .*\b)_[a-z]|[(,]\s*_[a-z]\w*=")
    paths = Path(postprob.engines.ray.__file__).parent.glob("*.py")
    assert [path.name for path in paths if private_name.search(path.read_text())] == ["private_cluster.py"]
