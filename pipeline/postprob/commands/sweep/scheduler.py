"""Submit trials to a pool of workers, and resubmit a trial whose worker dies."""

import os
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import AbstractContextManager
from logging import WARNING

from postprob.commands.sweep.process_pool import ProcessPool
from postprob.commands.sweep.trials import Trial, TrialResult
from postprob.engines import ActorLostError, Deployment
from postprob.schema.diagnostics import log_diagnostic

MAX_ATTEMPTS = 3
_MAX_SUBMITTED_TRIALS = 1024


def open_worker_pool(deployment: Deployment, worker_count: int | None) -> AbstractContextManager[Executor]:
    """Open a pool of Ray tasks or local processes. If `worker_count` is None, there is one worker for each core."""
    if deployment.engine == "ray":
        from postprob.engines.ray import open_task_pool

        return open_task_pool(deployment.address, worker_count)
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return ProcessPool(worker_count or core_count or 1)


def schedule_trials(
    pool: Executor, task: Callable[[Trial], TrialResult], trials: Iterable[Trial]
) -> Iterator[tuple[Trial, TrialResult]]:
    """Run `task` on each trial, and yield the results in order of completion.

    The largest data sets are submitted first, so that they do not keep one worker busy after the others have finished.
    """
    queue = deque(sorted(trials, key=lambda trial: -trial.dataset.size_bytes))
    submitted: dict[Future[TrialResult], Trial] = {}
    failed_attempts: Counter[str] = Counter()
    while queue or submitted:
        while queue and len(submitted) < _MAX_SUBMITTED_TRIALS:
            trial = queue.popleft()
            submitted[pool.submit(task, trial)] = trial
        for future in wait(submitted, return_when=FIRST_COMPLETED).done:
            trial = submitted.pop(future)
            try:
                yield trial, future.result()
            except ActorLostError as error:
                failed_attempts[trial.key] += 1
                log_diagnostic(
                    WARNING, "a worker was lost", trial.run_directory, "sweep", trial=str(trial), reason=str(error)
                )
                if failed_attempts[trial.key] < MAX_ATTEMPTS:
                    queue.append(trial)
                else:
                    yield trial, TrialResult(error=f"its worker died {MAX_ATTEMPTS} times")
