"""The optimizer runs many kernels where one would do."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from ....analysis.costs import updates
from ....analysis.costs.origins import Origins
from ....analysis.costs.sequence import KernelSequence
from ....analysis.costs.updates import Unfused
from ....attribution.activities import Activity
from ....attribution.code import source_code
from ....attribution.ledger import Ledger
from ....frameworks import pytorch
from ... import thresholds
from ...claim import Claim
from .faster import claim


def find(
    ledger: Ledger, sequence: Callable[[], KernelSequence], origins: Origins
) -> Iterator[Claim[Unfused]]:
    # Classing the kernels takes long, and an optimizer that is quick needs none of it.
    if ledger.shares.get(Activity.optimizer, 0) < thresholds.CURABLE_SHARE:
        return
    kernels = sequence()
    found = updates.unfused(kernels)
    if found and (found.name in pytorch.OPTIMIZER_PASSES or not found.is_foreach):
        cured_ps = kernels.time_ps * np.where(found.is_kernel, found.fused_share, 1)
        step = source_code.calls("step")
        yield claim(
            kernels, origins, found, found.is_kernel, cured_ps, step, host_time=found.looping
        )
