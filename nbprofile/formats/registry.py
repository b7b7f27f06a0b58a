"""Telling a file's format by its content, and naming what it is when it is no profile."""

from __future__ import annotations

from collections.abc import Callable

from ..errors import ProfileError
from ..trace.model import Trace
from . import perfetto, trace_event, xspace

HEAD_BYTES = 2**18
FORMATS = (
    "XSpace (*.xplane.pb), Trace Event JSON (*.json) or Perfetto (*.pftrace), compressed or not"
)
Reader = Callable[[bytes, str], Trace]


def is_profile(head: bytes) -> bool:
    return trace_event.sniff(head) or xspace.sniff(head) or perfetto.sniff(head)


def reader_for(head: bytes) -> Reader:
    _refuse_impostors(head)
    # All three formats can start with the byte 0x0a, which is also a newline.
    if perfetto.sniff(head) and not trace_event.sniff(head):
        return perfetto.read
    if xspace.sniff(head) and not trace_event.sniff(head):
        return xspace.read
    if trace_event.is_json(head):
        return trace_event.read
    # An XSpace whose planes have unusual names, or whose fields come in an unusual order.
    if xspace.could_be(head):
        return xspace.read
    raise ProfileError(f"its format is unknown: it starts with {head[:16]!r}. Give {FORMATS}.")


def _refuse_impostors(head: bytes) -> None:
    start = head[:512].removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if not head:
        cause = (
            "it is empty (0 bytes). The profiler leaves such a file when the profile passes "
            "protobuf's 2 GB limit, or when the job is killed while writing. Record fewer steps."
        )
    elif start.startswith(b"version https://git-lfs"):
        cause = "it is a Git LFS pointer, not the file itself. Run `git lfs pull`."
    elif start.startswith((b"<!doctype html", b"<html", b"<head", b"<body")) or (
        start.startswith(b"<") and b"<html" in start
    ):
        cause = (
            "it is an HTML page, probably a sign-in or error page that was saved in place of the "
            "profile. Sign in and download the file itself."
        )
    elif head.startswith(b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f"):
        cause = (
            "it is a Riegeli container, which nbprofile cannot read. Record again without "
            "continuous profiling, so that the profiler writes a plain *.xplane.pb."
        )
    elif b"brain.Event" in head[:64]:
        cause = f"it is a TensorBoard event file, which holds summaries. {NO_PROFILE_ADVICE}"
    elif head.startswith(b"\x28\xb5\x2f\xfd"):
        cause = "it is compressed with Zstandard. Unpack it first, with `zstd -d`."
    else:
        return
    raise ProfileError(cause)


NO_PROFILE_ADVICE = (
    "Profiles are written apart, under plugins/profile/: record one with "
    "tf.profiler.experimental.start(logdir), jax.profiler.trace(logdir) or torch.profiler."
)
