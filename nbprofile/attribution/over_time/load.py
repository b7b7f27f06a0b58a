"""What a whole process had of the cores while it was traced."""

from __future__ import annotations

import msgspec

from ...frameworks import recorders
from ...frameworks.settings import CORES
from ...trace.model import Trace

# With this many threads for each core that are ready to run, it is the job that crowds itself.
_CROWDED = 2


class Load(msgspec.Struct, frozen=True):
    """All zero where it was not recorded."""

    wall_us: float = 0
    user_us: float = 0
    system_us: float = 0
    core_wait_us: float = 0
    throttled_us: float = 0
    threads: float = 0
    cores: float = 0

    @classmethod
    def of(cls, trace: Trace, host: int) -> Load:
        cores = recorders.noted(trace, host, "settings", dict[str, object], {}).get(CORES)
        found = recorders.noted(trace, host, "load", cls, cls())
        return msgspec.structs.replace(found, cores=cores if isinstance(cores, int | float) else 0)

    @property
    def cpu_us(self) -> float:
        return self.user_us + self.system_us

    @property
    def offered_us(self) -> float:
        return self.cores * self.wall_us

    @property
    def is_crowded(self) -> bool:
        """Whether the threads that queue for the cores are the job's own."""
        are_many = self.threads > _CROWDED * self.cores > 0
        is_queued = self.cpu_us + self.core_wait_us > _CROWDED * self.offered_us
        has_the_cores = 2 * self.cpu_us > self.offered_us
        return (
            are_many and is_queued and (has_the_cores or self.threads >= 2 * _CROWDED * self.cores)
        )
