"""The thread pool of the local engine and of prefetching."""

import subprocess
import sys
import threading
from concurrent.futures import wait

import pytest

from postprob.schema.prefetch import PrefetchIterator
from postprob.schema.threads import ThreadExecutor

TIMEOUT_SECONDS = 60


def test_single_thread_runs_calls_in_order_and_continues_after_error():
    values = []
    with ThreadExecutor(1, "test") as executor:
        failure = executor.submit(int, "x")
        for value in range(100):
            executor.submit(values.append, value)
    assert values == list(range(100))
    assert isinstance(failure.exception(), ValueError)
    with pytest.raises(RuntimeError, match="after shutdown"):
        executor.submit(int)


def test_threads_start_on_demand_run_concurrently_and_stop_at_shutdown():
    barrier = threading.Barrier(3, timeout=TIMEOUT_SECONDS)
    with ThreadExecutor(3, "concurrent") as executor:
        assert not [thread for thread in threading.enumerate() if thread.name.startswith("concurrent")]
        futures = [executor.submit(barrier.wait) for _ in range(3)]
    assert sorted(future.result() for future in futures) == [0, 1, 2]
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("concurrent")]


def test_shutdown_cancels_queued_calls_only():
    executor = ThreadExecutor(1, "test")
    barrier = threading.Barrier(2, timeout=TIMEOUT_SECONDS)
    running = executor.submit(lambda: [barrier.wait(), barrier.wait()])
    queued = executor.submit(int)
    barrier.wait()
    executor.shutdown(wait=False, cancel_futures=True)
    barrier.wait()
    assert not wait([running, queued], TIMEOUT_SECONDS).not_done
    assert (running.cancelled(), queued.cancelled()) == (False, True)


def test_thread_of_unreferenced_executor_stops():
    thread = ThreadExecutor(1, "test").submit(threading.current_thread).result()
    thread.join(TIMEOUT_SECONDS)
    assert not thread.is_alive()


def test_calls_run_in_calling_thread_if_no_thread_can_start(monkeypatch):
    def refuse_start(thread):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    monkeypatch.setattr(threading.Thread, "start", refuse_start)
    with ThreadExecutor(1, "test") as executor:
        assert executor.submit(threading.current_thread).result() is threading.current_thread()
    items = PrefetchIterator(range(3))
    assert list(items) == [0, 1, 2]
    items.close()


def test_unclosed_executor_serves_thread_that_outlives_main_thread_and_process_exits():
    program = """
import threading, time
from postprob.schema.threads import ThreadExecutor

executor = ThreadExecutor(1, "test")

def submit_after_main_thread():
    threading.main_thread().join()
    print(executor.submit(pow, 2, 5).result())
    executor.submit(lambda: time.sleep(0.1) or print("finished"))

threading.Thread(target=submit_after_main_thread).start()
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert (result.returncode, result.stdout, result.stderr) == (0, "32\nfinished\n", "")
