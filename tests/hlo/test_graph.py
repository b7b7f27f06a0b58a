"""What a graph shows, read back from its DOT with Graphviz and from its SVG with an XML parser."""

import re
import sys
from dataclasses import replace
from xml.etree import ElementTree

import pygraphviz
import pytest

import nbprofile
from nbprofile import ProfileError, load_hlo
from nbprofile.hlo.graph import layout
from nbprofile.hlo.graph.drawing import Graph, draw
from nbprofile.hlo.graph.view import View
from nbprofile.run import profile_of

MODULE = """HloModule m
sum {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}
fused {
  in0 = f32[64,64]{1,0} parameter(0)
  in1 = f32[] parameter(1)
  spread = f32[64,64]{1,0} broadcast(in1), dimensions={}
  ROOT scaled = f32[64,64]{1,0} multiply(in0, spread)
}
body {
  state = (f32[8], f32[8], f32[8], f32[8]) parameter(0)
  g0 = f32[8] get-tuple-element(state), index=0
  g1 = f32[8] get-tuple-element(state), index=1
  g2 = f32[8] get-tuple-element(state), index=2
  g3 = f32[8] get-tuple-element(state), index=3
  ROOT next = (f32[8], f32[8], f32[8], f32[8]) tuple(g1, g2, g3, g0)
}
test {
  seen = (f32[8], f32[8], f32[8], f32[8]) parameter(0)
  ROOT go = pred[] constant(false)
}
ENTRY main {
  x = f32[64,64]{1,0} parameter(0), sharding={devices=[2,1]<=[2]}
  v = f32[8]{0} parameter(1), sharding={replicated}
  half = f32[] constant(0.5)
  few = f32[8]{0} constant({1, 2, 3, 4, 5, 6, 7, 8})
  many = f32[9]{0} constant({11, 12, 13, 14, 15, 16, 17, 18, 19})
  fusion = f32[64,64]{1,0} fusion(x, half), kind=kLoop, calls=fused, backend_config={"tile":7}
  product = f32[64,64]{1,0} dot(fusion, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
  total = f32[64]{0} reduce(product, half), dimensions={1}, to_apply=sum
  joined = f32[25]{0} concatenate(v, few, many), dimensions={0}, control-predecessors={total}
  start = (f32[8], f32[8], f32[8], f32[8]) tuple(v, v, v, v)
  loop = (f32[8], f32[8], f32[8], f32[8]) while(start), condition=test, body=body
  ROOT out = (f32[64], f32[25], (f32[8], f32[8], f32[8], f32[8])) tuple(total, joined, loop)
}"""
SVG = "{http://www.w3.org/2000/svg}"


def parse(graph):
    return pygraphviz.AGraph(string=graph.dot)


def texts(element):
    return [" ".join(text.text.split()) for text in element.iter(f"{SVG}text")]


def words(graph):
    """The lines of each node, by its name, and the graph's own under ""."""
    top = ElementTree.fromstring(graph.svg).find(f"{SVG}g")
    nodes = [each for each in top.iter(f"{SVG}g") if "node" in each.get("class", "")]
    found = {node.find(f"{SVG}title").text: texts(node) for node in nodes}
    return found | {"": [text.text for text in top.findall(f"{SVG}text")]}


def entry(*lines):
    return load_hlo("ENTRY e {\n" + "\n".join(lines) + "\n}")


def drawn(module, **options):
    return Graph(draw(module._measures, replace(View(), **options)))


@pytest.fixture(scope="module")
def module():
    return load_hlo(MODULE)


def test_what_nodes_say(module):
    said = words(module.graph())
    assert said["total"] == [
        "total",
        "reduce · add",
        "dimensions={1}",
        "operand 1 = f32[] 0.5",
        "f32[64]",
    ]
    assert said["product"][-1] == "f32[64,64]{1,0}"
    assert "operand 1 = f32[8] {1, 2, 3, 4, 5, 6, 7, 8}" in said["joined"]
    assert "operand 2 = f32[9] many" in said["joined"]
    assert "operand 1 = f32[64,64]{1,0} 0.5" in said["scaled"]
    assert "operand = state (parameter 0)" in said["g2"]
    assert said["out"][0] == "ROOT out" and said["out"][-1].endswith("1 more)")
    assert not {"half", "few", "spread", "in1", "state", "a", "fusion"} & set(said)
    assert "tile" not in module.graph().dot
    assert "tile" in drawn(module, backend_config=True).dot


def test_clusters_and_edges(module):
    graph = parse(module.graph())
    clusters = {frozenset(each.nodes()) for each in graph.subgraphs()}
    assert clusters == {
        frozenset(names.split()) for names in ("in0 scaled", "g0 g1 g2 g3 next", "seen go")
    }

    def edge(source, target):
        return graph.get_edge(source, target).attr

    assert (edge("scaled", "product")["headlabel"], edge("x", "product")["headlabel"]) == ("0", "1")
    assert (edge("x", "in0")["arrowhead"], edge("v", "joined")["arrowhead"]) == ("normal", "empty")
    assert edge("total", "joined")["style"] == "dotted"
    assert edge("next", "loop")["style"] == edge("go", "loop")["style"] == "dashed"
    assert [node for node in graph if node.attr["shape"] == "octagon"] == ["loop"]
    assert not any("dashed" in node.attr["style"] for node in graph)


def test_collapsing(module):
    fusion = module._program.by_name["fusion"]
    assert parse(drawn(module, expand_all=False)).has_edge("fusion", "product")
    opened = parse(drawn(module, expand_all=False, expanded=frozenset({fusion})))
    assert "scaled" in opened and "next" not in opened


def test_a_neighbourhood_marks_its_centre_and_its_rim(module):
    graph = parse(module.graph(around="total", radius=1))
    assert set(graph) == {"product", "total", "joined", "out"}
    assert {node for node in graph if "dashed" in node.attr["style"]} == set(graph) - {"total"}
    assert [node for node in graph if node.attr["penwidth"] == "3"] == ["total"]
    assert set(parse(module.graph(around="%total", radius=0))) == {"total"}
    assert set(parse(module.graph(around="spread", radius=1))) == {
        *("x", "in0", "spread", "scaled", "product")
    }


def test_a_neighbourhood_does_not_cross_hubs():
    module = entry(
        "p = f32[] parameter(0)",
        "k = f32[] constant(1)",
        *(f"user{i} = f32[] negate(p)" for i in range(17)),
        "via_constant = f32[] negate(k)",
        "via_tuple = f32[] parameter(1)",
        "centre = f32[] add(p, k)",
        "both = (f32[], f32[]) tuple(centre, via_tuple)",
        "after = f32[] get-tuple-element(both), index=0",
    )
    assert set(parse(module.graph(around="centre", radius=5))) == {"p", "centre", "both", "after"}
    assert "via_tuple" in parse(module.graph(around="both", radius=1))
    assert len(parse(module.graph(around="p", radius=1))) == 1 + 16
    named = module._program.by_name
    stopped = drawn(module, around=named["centre"], boundary=frozenset({named["both"]}))
    assert set(parse(stopped)) == {"p", "centre", "both"}


def test_paths_keep_the_shortest():
    module = entry(
        "a = f32[] parameter(0)",
        "long0 = f32[] negate(a)",
        *(f"long{i + 1} = f32[] negate(long{i})" for i in range(120)),
        "mid0 = f32[] negate(a)",
        "mid1 = f32[] negate(mid0)",
        "short = f32[] negate(a)",
        "aside = f32[] negate(short)",
        "z = f32[] clamp(long120, mid1, short)",
    )
    for ends in (("a", "z"), ("z", "a")):
        graph = module.graph(between=ends)
        assert set(parse(graph)) == {"a", "short", "mid0", "mid1", "z"}
        assert "hold 126 instructions, over the limit of 100" in " ".join(words(graph)[""])
    assert "limit" not in repr(module.graph(between=("long3", "long9")))
    assert "only its two ends" in repr(module.graph(between=("long0", "z")))
    assert "No path" in repr(module.graph(between=("aside", "z")))


def test_paths_reach_into_fusions_and_loops(module):
    assert {"v", "start", "loop", "g1"} <= set(parse(module.graph(between=("v", "g1"))))
    assert {"in0", "product", "total"} <= set(parse(module.graph(between=("in0", "total"))))


def test_colours_and_their_legend(module, jax_run):
    def fills(graph):
        return {str(node): node.attr["fillcolor"] for node in parse(graph)}

    def legend(graph):
        return {
            text: fill for fill, text in re.findall(r'bgcolor="(#\w+)"><[^>]*>([^<]*)', graph.dot)
        }

    graph = module.graph()
    kinds = {"x": "parameter", "scaled": "elementwise", "joined": "data movement"}
    kinds |= {"product": "matmul and convolution", "total": "reduction", "loop": "control flow"}
    for name, kind in (kinds | {"g0": "nearly free"}).items():
        assert fills(graph)[name] == legend(graph)[kind]
    assert len(set(legend(graph).values())) == 7
    graph = module.graph(color="sharding")
    assert fills(graph)["v"] == legend(graph)["{replicated}"]
    assert len({fills(graph)[name] for name in ("x", "v", "total")}) == 3
    graph = jax_run.hlo["jit_sharded"].graph()
    assert fills(graph)["all-reduce"] == legend(graph)["communication"]
    rows = jax_run.hlo["jit_sharded"].instructions
    graph = jax_run.hlo["jit_sharded"].graph(color="time")
    assert fills(graph)[rows.name[rows.self_us.idxmax()]] == legend(graph)["10% or more"]
    assert fills(graph)["param"] == legend(graph)["not measured"]
    assert "No time was measured" in repr(module.graph(color="time"))


def test_a_large_module_opens_around_its_most_expensive_instruction():
    chain = [f"n{i + 1} = f32[8,8] negate(n{i})" for i in range(3000)]
    chain[1500] = "n1501 = f32[8,8] dot(n1500, n1500), lhs_contracting_dims={1}"
    module = entry("n0 = f32[8,8] parameter(0)", *chain)
    graph = module.graph()
    assert set(parse(graph)) == {f"n{i}" for i in range(1498, 1505)}
    assert "3,001 instructions" in " ".join(words(graph)[""])
    wide = module.graph(around="n1501", radius=10**6)
    assert layout.MAX_NODES // 2 < len(parse(wide)) <= layout.MAX_NODES
    assert "so this is radius" in repr(wide)


def test_huge_instructions_are_narrowed():
    inner = "\n".join(f"f{i + 1} = f32[] negate(f{i})" for i in range(1000))
    inputs = [f"p{i} = f32[] parameter({i})" for i in range(2000)]
    module = load_hlo(
        f"big {{\nf0 = f32[] parameter(0)\n{inner}\n}}\nENTRY e {{\n" + "\n".join(inputs) + "\n"
        "fusion = f32[] fusion(p0), calls=big\n"
        f"repeats = f32[] concatenate({', '.join(['p1'] * 2000)})\n"
        f"all = f32[] concatenate({', '.join(f'p{i}' for i in range(2000))})\n}}"
    )
    for centre, said in [
        ("all", "of 2,000 direct neighbours"),
        ("repeats", "0 of 1 direct"),
        ("fusion", "inside of fusion is too large"),
        ("f500", "a part of its inside"),
    ]:
        graph = module.graph(around=centre)
        assert said in repr(graph) and centre in words(graph)


@pytest.mark.parametrize(
    "name", ["<script>alert(1)</script>", 'a"];b[x="', "\\N\\G\\", "&lt;&amp;&#0;", "]]>é\x01", " "]
)
def test_names_stay_text(jax_run, name):
    from nbprofile.hlo import schema

    proto = schema.Hlo.FromString(profile_of(jax_run).trace.programs["jit_scan(34)"])
    proto.module.name = name.encode()
    for computation in proto.module.computations:
        computation.name = name.encode()
        for each in computation.instructions:
            each.name = name.encode()
    proto.module.entry_name = b""
    root = ElementTree.fromstring(load_hlo(proto).graph().svg)
    tags = {each.tag.removeprefix(SVG) for each in root.iter()}
    assert tags <= {"svg", "g", "title", "text", "path", "polygon", "polyline", "ellipse"}
    assert texts(root).count(name.strip().replace("\x01", "\ufffd")) > 20


def test_bad_arguments(module):
    for options, said in [
        ({"around": "prodcut"}, "Did you mean product"),
        ({"computation": "absent"}, "no computation named 'absent'"),
        ({"around": "x", "radius": -1}, "whole number"),
        ({"between": "xv"}, "two instructions"),
        ({"around": "x", "between": ("x", "v")}, "one of them"),
        ({"color": "red"}, "'sharding'"),
    ]:
        with pytest.raises(ProfileError, match=said):
            module.graph(**options)


def test_every_recorded_module_is_drawn(jax_run):
    for module in jax_run.hlo.values():
        assert any(
            line.startswith("ROOT") for line in texts(ElementTree.fromstring(module.graph().svg))
        )


@pytest.mark.once
def test_every_sample_module_is_drawn(samples):
    files = [
        "public/jax_gpu_conv",
        "public/tpu_inference",
        "recorded/jax_train",
        "recorded/keras_fit_xla",
    ]
    for file in files:
        for module in nbprofile.load(samples / f"{file}.xplane.pb").hlo.values():
            graph = module.graph()
            assert len(words(graph)) - 1 == len(parse(graph)) > 0
            assert "most expensive" not in repr(graph)


def test_only_drawing_asks_for_pygraphviz(jax_run, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    graph = next(iter(jax_run.hlo.values())).graph()
    assert graph.dot.startswith("digraph")
    nbprofile.show(jax_run)
    jax_run.to_html(tmp_path / "page.html")
    with pytest.raises(ProfileError, match='pip install "pygraphviz>=2"'):
        _ = graph.svg
