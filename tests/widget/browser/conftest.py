import os
import shutil

import pytest
from browser_support import CHROMIUM_FLAGS, Jupyter, StandIn, needs, serve
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)
# Blocking requests through Playwright instead would turn the cache off.
ONLY_THIS_MACHINE = [
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@pytest.fixture(scope="session")
def browser():
    """Playwright keeps an event loop running in this thread, so these tests come last."""
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    needs("Chromium or Chrome, on PATH or named by CHROMIUM", program)
    with sync_playwright() as playwright:
        flags = CHROMIUM_FLAGS + ONLY_THIS_MACHINE
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture(scope="session")
def context(browser):
    """Tests share one window, since a new one costs three times as much as a tab."""
    shared = browser.new_context(
        viewport={"width": 1200, "height": 1000}, permissions=["clipboard-read", "clipboard-write"]
    )
    # It would close with its last tab.
    shared.new_page()
    return shared


@pytest.fixture
def any_page(context):
    """A page that can reach nothing but this machine."""
    yield context.new_page()
    for page in context.pages[1:]:
        page.close()


@pytest.fixture
def page(any_page):
    """A page that holds only our code, so that any error in it fails the test."""
    errors = []
    any_page.on("pageerror", lambda error: errors.append(error.stack))
    yield any_page
    # anywidget reports a load that was slow, from which the widget recovers.
    assert not [each for each in errors if "[anywidget] Failed to initialize" not in each]


@pytest.fixture
def host(page):
    return StandIn(page)


@pytest.fixture(scope="session")
def jupyter_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jupyter")
    with serve(Jupyter.ARGUMENTS, folder) as (url, token):
        yield Jupyter(folder, url, token)


@pytest.fixture
def jupyter(jupyter_server):
    yield jupyter_server
    jupyter_server.stop_kernels()
