"""The numbers by which the rules decide, each with its reason."""

from __future__ import annotations

from ..attribution.over_time.pauses import SLIGHT_SHARE
from ..trace.model import PS_PER_US

# The least gain that is reported. Most cures take some work, and forecasts are no finer than this.
WORTH_CURING = 1.1
CURABLE_SHARE = 1 - 1 / WORTH_CURING
# A cure of one line, such as pinning memory, is worth less; so is any gain that all ranks share.
WORTH_A_LINE, WORTH_FOR_ALL_RANKS = 1.05, 1.03
# Compiling, capturing graphs and overlapping collectives change much of a program.
WORTH_REWRITING = 1.2
# Any framework spends a little between steps. Without stacks that cannot be told from a fault.
WORTH_WITHOUT_A_NAME = 1.3

# What happens once is told from this share of the recording on.
ONE_OFF_SHARE = 0.05
# From these shares on, a recording with no steps, or with one after warm-up, is of a cold start.
COLD_SHARES = (0.5, 0.9)
# A device that is idle for more than this share of the steps has a finding, whatever the gain.
IDLE_SHARE = 1 / 3
# Collectives with no compute beside them are worth knowing of from this share on, likewise.
EXPOSED_SHARE = 0.2
# Kernels with less than this share of the devices' time cannot be worth curing.
KERNEL_SHARE = 0.05

# With this many waits in a step, the loop reads one value after another.
READS_IN_A_LOOP = 30
# With this many launches, it is their number that costs and not some slow call among them.
MANY_LAUNCHES = 20
# An op on a CPU that takes this long computes, and is not only called.
LARGE_OP_PS = 50 * PS_PER_US
# Ops are tiny if more than this share of their time would be the same on no data at all.
FIXED_SHARE = 0.6
# One op stands out from this share of all ops' time on, unless there are fewer than this many.
LEADING_OP_SHARE, FEW_OPS = 0.4, 5

# A shorter kernel is bound by its launch, not by memory.
FUSIBLE_PS = 8 * PS_PER_US
# Any model has two or three elementwise kernels in a row, as a residual sum and its activation.
CHAIN_KERNELS, CHAIN_SHARE = 4, 0.1
# A size under this is too small for its padding to be the reason why a matmul is slow.
PADDED_SIZE = 64
# With no sign in its name, a misaligned kernel is this many times slower than a tuned one.
MISALIGNED_TIMES = 2.5

# What a call of PyTorch's takes however little it computes, as does making a node of autograd's;
# and what a launch takes that does not wait.
CALL_PS, LAUNCH_PS = 3 * PS_PER_US, 10 * PS_PER_US
# Slow numbers and needless graphs are told where this share of the computing has them, if any
# of their time is still unclaimed.
NOTABLE_SHARE, ANY_SHARE = 0.3, 1e-6
# With fewer steps, the backward pass may just have been left out of the profile.
FEW_STEPS = 3
# Compiling leaves about this share of the time of elementwise ops, which it fuses.
FUSED_SHARE = 0.25
# A sparse update takes about this many times as long over a row, since it sorts and gathers them.
# It also takes another optimizer, so it is advised only if a batch reads under this share of rows.
SPARSE_ROW_COST, SPARSE_SHARE = 3, 1 / 8
# Activations are counted roughly, so memory has room for them if it holds them this many times.
ROOM_TIMES = 2
# Lengths that are spread evenly leave up to half of a batch as padding, which is no mistake.
RAGGED_SHARE = 0.6
# Batches of like lengths are still this much wider than their mean.
BUCKET_SLACK = 1.15

# A device is nearly full from this share on. A job that needs under the second of its reserve
# has had the rest taken by fragmentation.
NEARLY_FULL, NEEDED_OF_RESERVE = 0.9, 0.7
# A leak of this share of the peak in each step doubles it within a thousand, and so comes first.
URGENT_LEAK_SHARE = 1e-3

# The gain from waits for a core that are more than slight.
WORTH_MOVING = 1 / (1 - SLIGHT_SHARE)
# A container that is throttled for this share of the time is held up by its quota.
THROTTLED_SHARE = 0.05

# Steps grow if, over at least this many, their last quarter takes this many times the first, each
# quarter adds this share of the rise, and their order agrees this well with their length.
GROWTH_STEPS, GROWN, GRADUAL_SHARE, STEADY_RANK = 8, 1.3, 0.08, 0.8
