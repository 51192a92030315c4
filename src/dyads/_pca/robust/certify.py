"""What can be said of components from which outlying rows were kept. No solver is imported."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from dyads._base.certificate import Findings
from dyads._base.shortfalls import Shortfall
from dyads._pca.outlying import limits_of


def trimmed(found: Findings, fields: Mapping[str, Any]) -> Findings:
    """From the findings on the weighted table, and the arrays that are returned."""
    kept, excess = fields["weights"] > 0, 0.0
    for name, limit in limits_of(fields, robust=True)._asdict().items():
        if (worst := float(np.max(fields[name][kept]))) > limit:
            excess = max(excess, 1 - limit / worst)
    beyond = excess > found.tolerance
    rows = f"the {np.count_nonzero(kept):,} rows that were kept"
    verdict = f"which exceed the limits by {excess:.1e}" if beyond else "all within the limits"
    return replace(
        found,
        error=float(np.max([found.error, excess])),
        method=f"trimming, {found.method}",
        measured=f"{found.measured} on {rows}, {verdict}",
        proof=None,
        unproven="that these are the best rows to keep is not proven",
        if_missed=Shortfall.FEW_ROWS if beyond else found.if_missed,
    )
