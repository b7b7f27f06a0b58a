"""Runs the snippet that a real finding gives, word for word, and sees that finding go."""

import re
import runpy
import textwrap
from unittest import mock

import nbprofile
from nbprofile.findings import thresholds

_JOB = """
{setup}

def train(count):
    for i in range(count):
{body}
"""


def findings(path, framework, setup, body):
    path.write_text(_JOB.format(setup=setup, body=textwrap.indent(body, " " * 8)))
    train = runpy.run_path(str(path))["train"]
    train(2)
    with nbprofile.record(framework=framework) as recording:
        train(10)
    return recording.run.findings


def _snippets(found):
    return found.advice.str.extract(r"(?m)^Try: (.*)$")[0].fillna("")


def check_cure(folder, framework, kind, setup, slow, cured, start, before="pass"):
    """`setup` and `cured` hold SNIPPET where the advice's code goes, which begins with `start`.

    In the slow job, `before` stands in its place.
    """
    # Ten steps of a line of a few milliseconds have few samples, and fewer on a busy machine.
    for _ in range(2):
        found = findings(folder / "slow.py", framework, setup.replace("SNIPPET", before), slow)
        snippets = _snippets(found)
        is_given = snippets.str.startswith(start) & (found.kind == kind)
        if is_given.any():
            break
    assert is_given.any(), found[["kind", "title", "advice"]].to_numpy()
    assert found.source[is_given].iloc[0].split(":")[0].endswith("slow.py")
    snippet = snippets[is_given].iloc[0]
    setup, cured = (each.replace("SNIPPET", snippet) for each in (setup, cured))
    left = findings(folder / "cured.py", framework, setup, cured)
    assert snippet not in set(_snippets(left)), left.title.to_numpy()


def any_gain():
    """On a loaded machine, the waste in a job of tiny steps may be little of them."""
    return mock.patch.multiple(thresholds, WORTH_CURING=1, NOTABLE_SHARE=1e-9)


def kinds(folder, framework, setup, body):
    """Those of a job's findings."""
    return set(findings(folder / "job.py", framework, setup, body).kind)


def check_kind_goes(folder, framework, kind, said, setup, slow, cured=None):
    """As `check_cure`, for a snippet of any length. Its line is marked `# here` in the job."""
    path = folder / "slow.py"
    with any_gain():
        found = findings(path, framework, setup.replace("SNIPPET", "pass"), slow)
    assert kind in set(found.kind), found.title.to_numpy()
    first = found[found.kind == kind].iloc[0]
    assert said in first.title
    line = int(first.source.partition("slow.py:")[2].split()[0])
    assert "# here" in path.read_text().splitlines()[line - 1], first.source
    snippet = first.advice.partition("\nTry: ")[2].partition("\nGuide: ")[0]
    assert snippet

    def filled(text):
        return re.sub(r"( *)SNIPPET", lambda place: textwrap.indent(snippet, place[1]), text)

    left = findings(folder / "cured.py", framework, filled(setup), filled(cured or slow))
    assert kind not in set(left.kind), left.title.to_numpy()
