"""Everything that crosses between the kernel and the page, as msgspec structs.

`js/protocol.ts` is generated from these modules: after a change, run `npm run protocol` in `js/`.
"""

from .message import Json, invalid

__all__ = ["Json", "invalid"]
