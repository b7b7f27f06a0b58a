"""The Hosts tab, in a browser."""

import pytest
from playwright.sync_api import expect
from pods import pod

import nbprofile


@pytest.fixture
def folder(tmp_path):
    return pod(tmp_path / "pod", 20, {13: {"input_us": 380, "collective_us": 20}})


def loaded(widget):
    return set(widget.run.events["host"])


def test_picking_hosts_of_a_run_that_is_too_large(host, folder, monkeypatch):
    monkeypatch.setenv("NBPROFILE_FREE_BYTES", "50e3")
    widget, view = host.show(folder)
    expect(view(".verdict")).to_contain_text("rank 13 holds the others back")
    expect(view.root.get_by_role("tab")).to_have_text(["Hosts"])
    view.root.get_by_label("Filter rows").fill("rank 19")
    expect(view("tbody tr")).to_have_count(1)
    view("tbody tr").click()
    assert view.settle().colours()
    assert loaded(widget) == {"rank 19"}

    view.tab("Hosts")
    expect(view(".panel tbody tr").first).to_contain_text("rank 13")
    view(".plot").focus()
    for key in ("ArrowRight", "ArrowRight", "Enter"):
        host.page.keyboard.press(key)
    expect(view.canvas).to_be_visible()
    assert loaded(widget) == {"rank 1"}

    view("details.hosts summary").click()
    view.root.get_by_label("rank 13").check()
    view.root.get_by_role("button", name="Show these").click()
    expect(view("details.hosts summary")).to_have_text("2 of 20 hosts")
    assert loaded(widget) == {"rank 1", "rank 13"}


def test_a_run_that_fits_has_the_tab_too(host, folder):
    _, view = host.show(folder, tab="hosts")
    expect(view(".note")).to_contain_text("rank 13 holds the others back")
    expect(view("details.hosts summary")).to_have_text("20 hosts")


def test_a_saved_page_keeps_the_tab(page, folder, tmp_path):
    nbprofile.load(folder).to_html(tmp_path / "pod.html")
    page.goto((tmp_path / "pod.html").as_uri())
    page.get_by_role("tab", name="Hosts").click()
    expect(page.locator(".panel tbody tr").first).to_contain_text("Straggler")
