"""What the widget says when a run cannot be read or the kernel does not answer."""

from json_support import dumped, x
from playwright.sync_api import expect
from pods import write

import nbprofile


def test_a_damaged_newest_run_opens_the_chooser_with_its_error(host, tmp_path):
    write(
        tmp_path,
        {
            "2030_01_01_00_00_00/a.json": dumped([x("older", 0, 5, "task")]),
            "2030_01_02_00_00_00/vm.xplane.pb": b"\xff" * 99,
        },
    )
    widget, view = host.show(tmp_path)
    expect(view(".banner")).to_contain_text("vm.xplane.pb")
    expect(view(".banner")).to_contain_text("Choose another run")
    chooser = view.root.get_by_label("Run", exact=True)
    chooser.select_option(index=1)
    expect(view(".dock tbody")).to_contain_text("older")
    expect(view(".banner p")).to_have_count(0)

    chooser.select_option(index=0)
    expect(view(".banner")).to_contain_text("vm.xplane.pb")
    expect(chooser.locator("option:checked")).to_have_text("2030_01_01_00_00_00")
    assert widget.run.events.name.tolist() == ["older"]


def test_a_kernel_that_never_answers_gives_a_sentence(host, page):
    page.clock.install()
    _, view = host.show(nbprofile.example())
    view.settle()
    with host.busy_kernel():
        view.tab("Input")
        expect(view(".panel")).to_have_text("Working…")
        page.clock.fast_forward(10_000)
        expect(view(".panel")).to_contain_text("run this cell again")
    expect(view(".node.guilty b")).to_have_text("Generator")


def test_a_click_that_waited_behind_a_change_of_run_selects_nothing(host, page, tmp_path):
    write(tmp_path, {f"2030_01_0{i}_00_00_00/a.json": dumped([x(f"op {i}", 0, 5)]) for i in (1, 2)})
    widget, view = host.show(tmp_path)
    slice_ = view.settle().point("thread 1", 0.5)
    with host.busy_kernel():
        view.root.get_by_label("Run", exact=True).select_option(index=1)
        page.mouse.click(*slice_)
    expect(view(".dock tbody")).to_contain_text("op 1")
    view.settle()
    assert widget.selection.empty
    expect(view(".banner p")).to_have_count(0)
