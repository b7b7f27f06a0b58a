"""What is compared with what, and the figure to reach."""

from __future__ import annotations

from typing import NamedTuple


class Figure(NamedTuple):
    job: str
    """A function of `jobs.py`."""
    input: str
    key: str = "work_s"


class Row(NamedTuple):
    work: str
    ours: Figure
    peer: str = ""
    theirs: Figure | None = None
    at_most: float | None = None
    """A bound on the ratio to `theirs` or, without that, on the figure itself."""


def _versus(work: str, ours: Figure, peer: str, job: str, at_most: float | None = None) -> Row:
    return Row(work, ours, peer, ours._replace(job=job), at_most)


def _scaled(work: str, job: str, kind: str, key: str, at_most: float) -> Row:
    ours, theirs = Figure(job, f"{kind}-10", key), Figure(job, f"{kind}-1", key)
    return Row(work, ours, "a tenth the input", theirs, at_most)


def _tenfold(label: str, kind: str) -> list[Row]:
    return [
        _scaled(f"{label} × 10, load", "load", kind, "work_s", 12),
        _scaled(f"{label} × 10, memory above imports", "load", kind, "work_bytes", 12),
        Row(
            f"{label} × 10, process peak up to the first viewport",
            Figure("first_view", f"{kind}-10", "peak_bytes"),
            at_most=12e9,
        ),
    ]


def _memory(figure: Figure, key: str) -> Figure:
    return figure._replace(key=f"{key}_bytes")


_XSPACE, _JSON = Figure("load", "xspace-1"), Figure("load", "json-1")
_VIEW = Figure("first_view", "xspace-1")
_GPU = Figure("findings", "gpu-30", "findings_s")
_PANDAS = "json with pandas", "json_pandas"

GROUPS = {
    "xspace": [
        _versus("XSpace, `load(...).events`", _XSPACE, "xprof-rs", "xprof_rs", 1),
        _versus(
            "XSpace, memory above imports", _memory(_XSPACE, "work"), "xprof-rs", "xprof_rs", 1
        ),
    ],
    "view": [
        _versus("XSpace, first viewport and verdict", _VIEW, "XProf", "xprof", 1 / 5),
        _versus("The same, process peak", _memory(_VIEW, "peak"), "XProf", "xprof"),
    ],
    "analyses": [
        Row(
            "Steps, ops and tf.data",
            Figure("analyses", "xspace-1", "analyses_s"),
            "the load",
            Figure("analyses", "xspace-1"),
            2,
        )
    ],
    "findings": [
        Row("GPU trace, graph and findings", _GPU, "the load", _GPU._replace(key="work_s"), 1),
        Row("The same", _GPU, "a tenth the input", _GPU._replace(input="gpu-3"), 12),
    ],
    "json": [
        _versus("PyTorch JSON, `load(...).events`", _JSON, *_PANDAS, 1 / 6),
        _versus("PyTorch JSON, process peak", _memory(_JSON, "peak"), *_PANDAS, 1 / 2),
    ],
    "hta": [
        _versus("PyTorch JSON, `load(...).events`", _JSON, "HolisticTraceAnalysis", "hta", 1 / 20)
    ],
    "xspace10": _tenfold("XSpace", "xspace"),
    "json10": _tenfold("PyTorch JSON", "json"),
    "requests": [
        _scaled("XSpace × 10, median viewport", "requests", "xspace", "viewport_s", 2),
        Row("The same, in time", Figure("requests", "xspace-10", "viewport_s"), at_most=0.02),
        _scaled("XSpace × 10, median search", "requests", "xspace", "search_s", 2),
    ],
    "frames": [
        Row(
            "Pan and zoom, script per frame, 95th percentile",
            Figure("frames", "xspace-1", "frame_s"),
            at_most=0.008,
        )
    ],
    "import": [
        _versus(
            "`import nbprofile`",
            Figure("import_nbprofile", "", "import_s"),
            "pandas and anywidget",
            "import_libraries",
            1.3,
        )
    ],
    "pod": [
        Row(
            "`summarize` of 256 hosts on Dask, the caller's peak",
            Figure("summarize", "pod-256", "peak_bytes"),
            "16 hosts",
            Figure("summarize", "pod-16", "peak_bytes"),
            1.1,
        )
    ],
}
