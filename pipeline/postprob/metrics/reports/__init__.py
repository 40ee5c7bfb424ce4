"""Self-contained HTML reports that work offline. Only this package imports Matplotlib and Jinja2.

The Python modules compute values and SVG figures. All markup is in `templates/`.
"""

from postprob.metrics.reports.regions import Regions
from postprob.metrics.reports.run import write_run_report

__all__ = ["Regions", "write_run_report"]
