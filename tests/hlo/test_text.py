"""Any input gives a module that can be used, or a ProfileError."""

import contextlib
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbprofile import ProfileError, load_hlo
from nbprofile.run import profile_of

GOOD = """HloModule m, entry_computation_layout={(f32[4]{0})->f32[]}

%sum (a: f32[], b: f32[]) -> f32[] {
  %a = f32[] parameter(0)
  %b = f32[] parameter(1)
  ROOT %c = f32[] add(f32[] %a, f32[] %b)
}

ENTRY %main (x: f32[4]) -> f32[] {
  %x = f32[4]{0} parameter(0)
  %zero = f32[] constant(0)
  ROOT %total = f32[] reduce(%x, %zero), dimensions={0}, to_apply=%sum
}
"""


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        ("%x, %zero", "%x, %one", 12, "one is used before it is defined"),
        ("=%sum", "=%product", 12, "product is not defined"),
        ("=%sum", "=%main", 12, "calls itself"),
        ("dimensions={0}", "dimensions={0)", 12, "not closed"),
        ("dimensions={0}", 'name="open', 12, "not closed"),
        ("%zero = f32[]", "%zero = ", 11, "expected a shape"),
        ("%zero =", "%x =", 11, "defined twice"),
        ("%x = f32[4]", "%x = f32[4,,]", 10, "not a size"),
        ("%x = f32[4]", f"%x = f32[{'999999999999,' * 40}1]", 10, "more elements"),
        ("%x = f32[4]{0}", f"%x = {'(' * 5000}", 10, "nest more than"),
        ("  %b = f32[] parameter(1)", "  what is this", 5, "expected an instruction"),
        ("to_apply=%sum\n}", "to_apply=%sum", 12, "text ends before"),
        (GOOD, "", 1, "text ends before"),
        (GOOD, GOOD + GOOD, 14, "second module"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_text_is_refused_with_its_line(old, new, line, said):
    with pytest.raises(ProfileError, match=f"line {line}: .*{said}"):
        load_hlo(GOOD.replace(old, new))


@pytest.mark.parametrize("order", [1, -1])
def test_calls_nested_too_deep_are_refused(order):
    chain = [f"c{i} {{\n x = f32[] call(), to_apply=c{i + 1}\n}}\n" for i in range(2000)]
    with pytest.raises(ProfileError, match=r"line \d+: x nests calls"):
        load_hlo("".join([*chain, "c2000 {\n x = f32[] constant(0)\n}\n"][::order]))


def test_forms_that_other_backends_write():
    rows = load_hlo("""HloModule tpu // a comment
ENTRY e {
  p = (bf16[8,<=128]{1,0:T(8,128)(2,1)S(1)}, /*index=1*/ token[], s4[?]{0:E(4)}) parameter(0)
  big = f32[100,100]{1,0} constant({...})
  t = (f32[], s32[2]) constant((1.5, {1, 2}))
  s = ((f32[100,100]), f32[50,100]) reduce-scatter-start(big), replica_groups=mesh['a'=2] {'a'},
      control-predecessors={t}, backend_config="{\\"a\\": \\"}\\"}"  // another
  ROOT d = f32[50,100] reduce-scatter-done(s)
}, execution_thread="main"
""").instructions.set_index("name")
    assert rows["shape"]["p"] == "(bf16[8,<=128]{1,0:T(8,128)(2,1)S(1)}, token[], s4[?]{0:E(4)})"
    assert rows.attributes["s"] == "replica_groups=mesh['a'=2] {'a'}"
    assert rows.operands["d"] == "s"


def use(source):
    module = load_hlo(source)
    assert module.flops >= 0
    assert len(module.buffers) >= 0 and len(module.memory) == 4
    last = module.instructions.name.iloc[-1]
    first = module.instructions.name.iloc[0]
    for view in ({}, {"around": first, "color": "sharding"}, {"between": (first, last)}):
        assert module.graph(**view).dot.startswith("digraph")


EDITS = st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), min_size=1, max_size=3)


@pytest.mark.once
@settings(max_examples=250, deadline=None, derandomize=True)
@given(name=st.sampled_from(["conv.lowered", "scan.hlo", "assorted.hlo"]), edits=EDITS)
def test_text_with_tokens_swapped(text_of, name, edits):
    tokens = re.findall(r"[\w.%-]+|\W", text_of(name))
    for to, source in edits:
        tokens[int(to * (len(tokens) - 1))] = tokens[int(source * (len(tokens) - 1))]
    try:
        use("".join(tokens))
    except ProfileError as error:
        assert re.search(r"line \d+", str(error))


@settings(max_examples=250, deadline=None, derandomize=True)
@given(edits=EDITS)
def test_protos_with_bytes_changed(jax_run, edits):
    proto = bytearray(profile_of(jax_run).trace.programs["jit_scan(34)"])
    for at, value in edits:
        proto[int(at * (len(proto) - 1))] = int(value * 255)
    with contextlib.suppress(ProfileError):
        use(proto)
