"""Python's `sys.monitoring`, which lets several tools listen, from version 3.12 on."""

from __future__ import annotations

import sys
from typing import Any

MONITORING: Any = getattr(sys, "monitoring", None)
# Those that no kind of tool has been given.
_TOOL_IDS = (4, 3)


def claim_tool() -> int:
    """An id that is ours until it is freed, or -1 if there is none."""
    tool = next((each for each in _TOOL_IDS if MONITORING.get_tool(each) is None), -1)
    if tool >= 0:
        MONITORING.use_tool_id(tool, "nbprofile")
    return tool
