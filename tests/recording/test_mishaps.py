"""A file apart from the other frameworks', so that parallel workers can share the two."""

from recording.children import run_file


def test_in_its_own_process(pytestconfig):
    run_file("mishaps", "torch", pytestconfig)
