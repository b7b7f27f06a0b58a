"""The Graph tab's requests, without a browser."""

import json

import pytest

import nbprofile
from nbprofile import ProfileError
from nbprofile.hlo import schema
from nbprofile.run import profile_of
from nbprofile.widget import graph
from nbprofile.widget.protocol.encoding import as_text
from nbprofile.widget.protocol.requests import parse
from nbprofile.widget.session import Session

SCAN = "jit_scan(34)"


def ask(session, op, module=SCAN, **fields):
    reply = as_text(session.answer(parse({"op": op, "module": module, **fields})))
    assert len(json.dumps(reply, allow_nan=False)) < 1_000_000
    return reply


@pytest.mark.parametrize(
    "fields",
    [
        {"op": "other"},
        {"op": "drawGraph", "module": "jit_scan", "view": {}},
        {"op": "drawGraph", "view": {"around": -1}},
        {"op": "drawGraph", "view": {"around": "0"}},
        {"op": "drawGraph", "view": {"beside": 10**6}},
        {"op": "drawGraph", "view": {"between": [1]}},
        {"op": "drawGraph", "view": {"expanded": [0.5]}},
        {"op": "drawGraph", "view": {"radius": 10**9}},
        {"op": "drawGraph", "view": {"limit": 10**9}},
        {"op": "drawGraph", "view": {"color": "red"}},
        {"op": "saveGraph", "view": {}, "dot": True, "offset": -1},
        {"op": "instruction"},
        {"op": "findInstruction", "text": ["x"]},
        {"op": "report", "report": "other"},
    ],
    ids=str,
)
def test_invalid_requests_are_refused(jax_run, fields):
    with pytest.raises(ProfileError, match="invalid"):
        ask(Session(profile_of(jax_run)), **fields)


def test_every_module_answers_everything(jax_run):
    session = Session(profile_of(jax_run))
    modules = ask(session, "modules")["modules"]
    totals = [jax_run.hlo[name].instructions.self_us.sum() for name, _ in modules]
    assert [time_us for _, time_us in modules] == pytest.approx(sorted(totals, reverse=True))
    for name, _ in modules:
        for part in ask(session, "drawGraph", name, view={})["parts"]:
            assert ask(session, "instruction", name, instruction=part["id"])["name"] == part["name"]
        for report in ("instructions", "lines", "memory"):
            assert ask(session, "report", name, report=report)


def test_an_event_leads_to_its_own_module(jax_run):
    args = jax_run.args(keys=["hlo_op", "hlo_module"])
    for module in ("jit_scan", "jit_sharded"):
        event = args.index[(args.hlo_op == "ynn_fusion") & (args.hlo_module == module)][0]
        found = graph.for_event(profile_of(jax_run), event)
        assert found.module.startswith(f"{module}(") and found.name == "ynn_fusion"
    assert graph.for_event(profile_of(jax_run), args.index[args.hlo_op.isna()][0]) is None


def test_the_tab_is_absent_without_xla():
    run = nbprofile.load(b'[{"ph": "X", "name": "a", "ts": 0, "dur": 1, "pid": 1, "tid": 1}]')
    assert not graph.is_available(profile_of(run))
    assert graph.for_event(profile_of(run), 0) is None


def test_replies_stay_small_when_every_text_is_long(data):
    run = nbprofile.load(data / "jax.xplane.pb.gz")
    proto = schema.Hlo.FromString(profile_of(run).trace.programs[SCAN])
    long = "語".encode() * 3000
    entry = proto.module.computations[-1]
    for i in range(390):
        added = entry.instructions.add()
        added.CopyFrom(entry.instructions[0])
        added.id, added.opcode, added.name = 1000 + i, long, long + b"%d" % i
        added.backend_config = added.custom_call_target = added.metadata.op_name = long
    profile_of(run).trace.programs[SCAN] = proto.SerializeToString()
    session = Session(profile_of(run))
    first = ask(session, "findInstruction", text="語")["matches"][0]["id"]
    for config in (False, True):
        assert ask(session, "drawGraph", view={"beside": first, "config": config})["parts"]
    assert ask(session, "instruction", instruction=first)["config"]
    assert ask(session, "report", report="instructions")
