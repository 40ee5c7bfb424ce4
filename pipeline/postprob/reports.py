"""The public path of the HTML reports."""

from postprob.metrics.reports import Regions, write_run_report

__all__ = ["Regions", "write_run_report"]
