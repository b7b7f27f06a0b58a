"""Counter events: one series for each numeric argument."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ...trace.arrays import Array, codes, groups
from ...trace.model import Counter
from ...trace.notices import Notices
from .records import Records
from .tracks import Processes


def series(
    records: Records,
    rows: Array,
    time_ps: Array,
    processes: Processes,
    notices: Notices,
) -> list[Counter]:
    order = np.argsort(time_ps, kind="stable")
    rows, time_ps = rows[order], time_ps[order]
    counter = codes(records.pid.code[rows], records.name.code[rows], records.key.code[rows])
    found = []
    for _, at in groups(counter):
        row = rows[at[0]]
        name, id_ = records.name.at(row), records.key.at(row)
        for key, column in records.args.decode(rows[at], None).items():
            value = column.floats()
            for part, texts in column.parts:
                if texts.dtype == object:
                    value[part] = pd.to_numeric(column.texts()[part], errors="coerce")
            has = np.isfinite(value)
            notices.add(
                "unreadable_counters",
                sum(len(part) for part, _ in column.parts) - int(has.sum()),
                "Counter values are not finite numbers and were left out.",
            )
            if has.any():
                label = f"{name}[{id_}]" if id_ else name
                label += "" if key in ("value", name) else f" {key}"
                host, process = processes[records.pid.code[row]]
                found.append(Counter(host, process, label, time_ps[at][has], value[has]))
    return found
