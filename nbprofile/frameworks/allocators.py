"""The events in which PyTorch and XLA record each allocation and release."""

XLA_ALLOCATION = "MemoryAllocation"
XLA_EVENTS = frozenset({XLA_ALLOCATION, "MemoryDeallocation"})
# The allocator, by the first of these that an event has.
XLA_NAME_KEYS = ("allocator_name", "index_on_host", "device_ordinal")
XLA_USE_KEYS = ("bytes_reserved", "bytes_allocated")
XLA_AVAILABLE_KEY, XLA_FRAGMENTATION_KEY = "bytes_available", "fragmentation"
XLA_BLOCK_KEYS = ("addr", "allocation_bytes")
XLA_OWNER_KEYS = ("tf_op", "shape")

TORCH_EVENT = "[memory]"
TORCH_USE_KEYS = ("Device Type", "Device Id", "Total Allocated")
TORCH_RESERVED_KEY = "Total Reserved"
# The size is negative in a release.
TORCH_BLOCK_KEYS = ("Addr", "Bytes")
TORCH_DEVICE_TYPES = {0: "cpu", 1: "cuda", 6: "hip", 12: "xpu", 13: "mps"}
