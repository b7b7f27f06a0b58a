"""Overlaps that profilers record by design are drawn apart, but are no fault of the file."""

import pytest
from json_support import dumped, x

import nbprofile
from nbprofile.formats import trace_event


def crossing(first, second, **args):
    events = [x("a", 100, 50, first, **args), x("b", 140, 50, second, **args)]
    return trace_event.read(dumped(events), "host")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("python_function", "user_annotation"),
        ("user_annotation", "python_function"),
        ("python_function", "cpu_op"),
        ("cpu_op", "user_annotation"),
        ("cpu_op", "cuda_runtime"),
        ("gpu_memcpy", "cuda_sync"),
        ("cuda_sync", "cuda_sync"),
        ("gpu_user_annotation", "gpu_user_annotation"),
        ("kernel", "kernel"),
    ],
)
def test_by_design(first, second):
    trace = crossing(first, second, correlation=1)
    assert (len(trace.notices), trace.crossed_tracks) == (0, {0})


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("cpu_op", "cpu_op"),
        ("python_function", "python_function"),
        ("cuda_runtime", "cuda_runtime"),
        ("blink", "v8"),
        ("kernel", "kernel"),
    ],
)
def test_faults(first, second):
    trace = crossing(first, second)
    assert [(notice.kind, notice.count) for notice in trace.notices] == [("partial_overlap", 1)]
    assert trace.crossed_tracks == {0}


def test_an_event_is_judged_against_the_sibling_that_it_overlaps():
    events = [
        x("annotation", 0, 10, "user_annotation"),
        x("op", 5, 20),
        x("next op", 20, 20),
        x("next annotation", 30, 20, "user_annotation"),
    ]
    assert [notice.count for notice in trace_event.read(dumped(events), "host").notices] == [1]


@pytest.mark.parametrize("name", ["jax", "torch", "keras"])
def test_the_examples_have_no_such_notice(name):
    assert "partial_overlap" not in set(nbprofile.example(name).notices["kind"])


@pytest.mark.parametrize(
    "name",
    [
        "public/torch_alexnet.json.gz",
        "public/vllm_piecewise.json.gz",
        "recorded/jax_train.trace.json.gz",
        "planted/loops/torch_healthy.json.gz",
        "planted/gpu/jax_recompiles.xplane.pb.gz",
        "planted/gpu/resnet_pageable_copy.json.gz",
    ],
)
def test_real_recordings_have_no_such_notice(samples, name):
    assert "partial_overlap" not in set(nbprofile.load(samples / name).notices["kind"])
