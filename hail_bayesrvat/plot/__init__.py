"""Plotly figures of a scan and of one gene. A notebook shows them as they are.

`results` is a Hail Table or the path of a `results.parquet`, which is read some rows at a time and need not fit in
memory. ``figure.write_html(path)`` saves a figure. `min_count` hides small counts, as `formats.small_counts` says.

The plots of a scan draw all traits together unless you name a `phenotype`. Points that would hide under others are not
drawn, though lambda and the ranks count them.

In the plots of one gene, `gene` is an id, a symbol, a name with its mask ("APOB pLoF") or a dict of key fields. If
several tests match, the error lists them. The test needs details, so its P must be at most `details_below`.

In a notebook, importing Hail makes Plotly write every figure to a file in iframe_figures/, where another notebook can
replace it. To keep figures in the notebook, set ``plotly.io.renderers.default = "plotly_mimetype+notebook"`` after the
import.
"""

from .figures import compare, manhattan, qq
from .gene import ais, pips, weights
from .groups import forest
from .people import burden, trait

__all__ = ["ais", "burden", "compare", "forest", "manhattan", "pips", "qq", "trait", "weights"]
