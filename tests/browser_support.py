"""Driving the widget in a real browser."""

import base64
import contextlib
import io
import json
import os
import secrets
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest

import nbprofile

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
KERNEL_IS_READY = (
    "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
)
_TRAITS = ("_opening", "_snapshot_class", "_zoom", "_highlight")


def needs(what, found):
    if not found:
        pytest.skip(f"needs {what}")
    return found


class View:
    """One rendering of the widget. Playwright's locators see through its shadow root."""

    def __init__(self, page, root):
        self.page, self.root = page, root
        self.canvas = root.locator("canvas.tracks").first

    def __call__(self, selector):
        return self.root.locator(selector)

    def settle(self):
        """Wait until the timeline has all the detail that it wants."""
        self.canvas.wait_for(timeout=90_000)
        self.canvas.evaluate(
            """async (canvas) => {
              const frame = () => new Promise((done) => setTimeout(done, 40));
              for (let calm = 0; calm < 4; await frame()) {
                calm = canvas.getAttribute("aria-busy") === "false" ? calm + 1 : 0;
              }
            }"""
        )
        return self

    def colours(self):
        """How many saturated pixels the timeline has. A blank or dimmed one has few."""
        return self.canvas.evaluate(
            """(canvas) => {
              const { width, height } = canvas;
              const { data } = canvas.getContext("2d").getImageData(0, 0, width, height);
              let count = 0;
              for (let i = 0; i < data.length; i += 4) {
                const pixel = [data[i], data[i + 1], data[i + 2]];
                count += data[i + 3] > 250 && Math.max(...pixel) - Math.min(...pixel) > 30;
              }
              return count;
            }"""
        )

    def picture(self):
        return self.canvas.evaluate("(canvas) => canvas.toDataURL()")

    def point(self, track, share, row=0):
        """Page coordinates on a track's row, `share` of the way across."""
        self.canvas.scroll_into_view_if_needed()
        line = self(".line:not(.group)").filter(has=self.page.get_by_text(track, exact=True)).first
        box = self.canvas.bounding_box()
        return box["x"] + box["width"] * share, line.bounding_box()["y"] + 11 + 17 * row

    def drag(self, start, end, key=None):
        if key:
            self.page.keyboard.down(key)
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=4)
        self.page.mouse.up()
        if key:
            self.page.keyboard.up(key)

    def tab(self, name):
        self.root.get_by_role("tab", name=name).first.click()


class StandIn:
    """Real widgets behind a stand-in for a notebook's model, in a page or a sandboxed frame."""

    def __init__(self, page, delay_ms=0, sandboxed=False, head=""):
        self.page, self._delay_ms = page, delay_ms
        self._widgets, self._sent = [], []
        self.reply_sizes = []
        script = (Path(__file__).parent / "widget" / "browser" / "stand_in.js").read_text()
        inner = f'<!doctype html>{head}<body style="margin:8px"><script>{script}</script>'
        frame = '<iframe sandbox="allow-scripts" src="/inner" style="width:98%;height:760px">'
        page.route("**/inner", lambda route: route.fulfill(body=inner, content_type="text/html"))
        page.route("**/outer", lambda route: route.fulfill(body=frame, content_type="text/html"))
        page.expose_function("kernel", self._kernel)
        page.goto(f"http://localhost/{'outer' if sandboxed else 'inner'}")
        self.frame = page.frames[-1]

    def show(self, source, **options):
        """Returns the widget and its view."""
        with contextlib.redirect_stdout(io.StringIO()):
            widget = nbprofile.show(source, **options)
        return widget, self.mount(widget)

    def mount(self, widget):
        """Add a view of a widget, be it the first or not."""
        if widget not in self._widgets:
            self._widgets.append(widget)
            self._sent.append({})
            name = len(self._widgets) - 1
            # As text, which Playwright passes far more quickly than objects.
            model = json.dumps([name, self._changes(name), self._delay_ms])
            self.frame.evaluate("(a) => makeModel(...JSON.parse(a))", model)
        self.frame.evaluate("(a) => addView(...a)", [self._widgets.index(widget), widget._esm])
        views = self.frame.locator("nbprofile-view")
        return View(self.page, views.nth(views.count() - 1))

    def sync(self):
        """Pass on what Python has changed."""
        for name in range(len(self._widgets)):
            self.frame.evaluate("([n, c]) => models[n].update(c)", [name, self._changes(name)])

    @contextlib.contextmanager
    def busy_kernel(self):
        self.frame.evaluate("() => { for (const m of Object.values(models)) m.held = []; }")
        yield
        self.frame.evaluate("() => { for (const m of Object.values(models)) m.release(); }")

    def _changes(self, name):
        state = {key: getattr(self._widgets[name], key) for key in _TRAITS}
        changes = {key: value for key, value in state.items() if self._sent[name].get(key) != value}
        self._sent[name] = state
        return changes

    def _kernel(self, name, message):
        widget, replies = self._widgets[name], []
        widget.send = lambda content, buffers=(): replies.append((content, buffers))
        widget._handle_custom_msg(json.loads(message), [])
        ((content, buffers),) = replies
        self.reply_sizes.append(len(json.dumps(content)) + sum(map(len, buffers)))
        encoded = [base64.b64encode(buffer).decode() for buffer in buffers]
        reply = {"content": content, "buffers": encoded, "changes": self._changes(name)}
        return json.dumps(reply, allow_nan=False)


@contextlib.contextmanager
def serve(arguments, folder):
    """Run `python -m ARGUMENTS` on a free loopback port, with no settings of the user's."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    token = secrets.token_hex(8)
    homes = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR", "XDG_CONFIG_HOME")
    env = os.environ | {name: str(folder / f".{name}") for name in homes}
    env |= {"MARIMO_SKIP_UPDATE_CHECK": "1"}
    command = [sys.executable, "-m", *(each.format(port=port, token=token) for each in arguments)]
    with (folder / ".server.log").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
    try:
        for _ in range(600):
            with socket.socket() as probe:
                if server.poll() is not None or probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        assert server.poll() is None, (folder / ".server.log").read_text()
        yield f"http://127.0.0.1:{port}", token
    finally:
        server.terminate()
        try:
            server.wait(20)
        except subprocess.TimeoutExpired:
            server.kill()


class Jupyter:
    """One server for JupyterLab and Notebook 7."""

    ARGUMENTS = (
        "jupyterlab",
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port={port}",
        "--IdentityProvider.token={token}",
        "--LabApp.expose_app_in_browser=True",
        "--JupyterNotebookApp.expose_app_in_browser=True",
        "--LabApp.news_url=",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    )

    def __init__(self, folder, url, token):
        self.folder, self._url, self._token = folder, url, token
        # The question about news would cover a corner of the notebook.
        settings = folder / ".JUPYTER_CONFIG_DIR/lab/user-settings/@jupyterlab/apputils-extension"
        settings.mkdir(parents=True, exist_ok=True)
        (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')

    def write(self, cells):
        """Write a notebook, and return its name."""
        import nbformat

        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(c) for c in cells])
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        name = f"n{secrets.token_hex(4)}.ipynb"
        nbformat.write(notebook, self.folder / name)
        return name

    def address(self, name, app="lab"):
        path = f"lab/workspaces/{secrets.token_hex(4)}/tree" if app == "lab" else "notebooks"
        return f"{self._url}/{path}/{name}?token={self._token}"

    def stop_kernels(self):
        def call(path, method):
            url = f"{self._url}/api/sessions{path}?token={self._token}"
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            return opener.open(urllib.request.Request(url, method=method)).read()

        for session in json.loads(call("", "GET")):
            call(f"/{session['id']}", "DELETE")


class Notebook:
    """A notebook open in JupyterLab or Notebook 7."""

    def __init__(self, page, address):
        self.page = page
        page.goto(address)
        self.cells = page.locator(".jp-Notebook .jp-CodeCell")
        page.wait_for_function(KERNEL_IS_READY, timeout=120_000)

    def start(self, index):
        self.cells.nth(index).locator(".cm-content").click()
        self.page.keyboard.press("Control+Enter")

    def run(self, index):
        """Run a cell, and return the text that it printed."""
        prompt = self.cells.nth(index).locator(".jp-InputPrompt")
        before = prompt.text_content()
        self.start(index)
        deadline = time.monotonic() + 120
        while (now := prompt.text_content()) == before or not any(map(str.isdigit, now)):
            assert time.monotonic() < deadline, "the cell did not finish"
            self.page.wait_for_timeout(50)
        return "".join(
            self.cells.nth(index).locator(".jp-RenderedText").all_text_contents()
        ).strip()

    def view(self, index):
        return View(self.page, self.cells.nth(index).locator("nbprofile-view")).settle()
