"""The Ray engine and a pool of Ray tasks. No other package imports Ray."""

import os

from postprob.engines.ray.overrides import override_environment_variable

# Under `uv run`, Ray would by default upload the working directory. It reads this variable only when it is imported.
_UV_RUN_VARIABLE = "RAY_ENABLE_UV_RUN_RUNTIME_ENV"
with override_environment_variable(_UV_RUN_VARIABLE, os.environ.get(_UV_RUN_VARIABLE, "0")):
    from postprob.engines.ray.engine import RayEngine
    from postprob.engines.ray.tasks import open_task_pool

__all__ = ["RayEngine", "open_task_pool"]
