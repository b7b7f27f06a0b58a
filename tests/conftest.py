import gc
import json
import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from pods import LATE, pod

from nbprofile.sources import budget
from nbprofile.sources.discovery import find_runs

SAMPLES = Path(__file__).parents[2] / "shared" / "samples"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# A shell's background jobs ignore interrupts, which some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Modules are never garbage, and looking through a framework's takes seconds in all."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_unconfigure():
    """Likewise for what the tests imported, which Python would look through as it exits."""
    gc.freeze()


def _failed_if_required(report):
    """Whatever it lacks: a browser, a framework or the samples."""
    if report.skipped and os.environ.get("NBPROFILE_REQUIRE_ALL"):
        report.outcome, report.longrepr = "failed", f"All tests must run. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _failed_if_required((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A test that is marked as not for this Python or this system may still skip."""
    report = yield
    return report if item.get_closest_marker("skipif") else _failed_if_required(report)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, since many tests wait: for a page, a kernel or a sleeping job."""
    return min(os.cpu_count() + 1, 8)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Long files come early, so that parallel workers end together. A browser, once open, stays."""
    places = {"recording": 0, "browser": 2}
    items.sort(key=lambda item: places.get(item.path.parent.name, 1))
    for item in items:
        if "samples" in item.fixturenames:
            item.add_marker("samples")


@pytest.fixture(scope="session")
def samples():
    """Real profiles that are kept beside the checkout, because not all may be redistributed."""
    if not SAMPLES.is_dir():
        pytest.skip("the sample profiles are not beside this checkout")
    return SAMPLES


@pytest.fixture(scope="session")
def expected(samples):
    """The samples' right values, by file, from readers other than nbprofile."""
    return json.loads((samples / "expected.json").read_text())


@pytest.fixture
def too_large(tmp_path, monkeypatch):
    """Eight hosts, and the memory for two."""
    pod(tmp_path, 8, {5: LATE})
    room = budget.needed_bytes(find_runs(tmp_path)[0].files) * 2.5 / 8
    monkeypatch.setenv("NBPROFILE_FREE_BYTES", str(room))
    return tmp_path
