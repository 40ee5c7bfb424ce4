"""Emit structlog events, each with its run and stage, to the standard library's logger "postprob"."""

import logging


def log_diagnostic(level: int, event: str, run: str | None, stage: str, **fields: object) -> None:
    """structlog is imported only for an enabled level, because importing it takes a tenth of a short run."""
    standard_logger = logging.getLogger("postprob")
    if standard_logger.isEnabledFor(level):
        import structlog

        processors: list[structlog.typing.Processor] = [
            structlog.stdlib.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.LogfmtRenderer(key_order=["timestamp", "level", "event", "run", "stage"]),
        ]
        logger = structlog.wrap_logger(standard_logger, processors, structlog.stdlib.BoundLogger)
        logger.log(level, event, run=run, stage=stage, **fields)
