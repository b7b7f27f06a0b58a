"""What a span costs, outside a recording and inside one: `python benchmarks/spans.py`."""

import statistics
import time
import timeit

import nbprofile

CALLS, ROUNDS = 20_000, 9
CASES = {
    "with span(name)": "with span('a'): pass",
    "with span(name, shard=3)": "with span('a', shard=3): pass",
    "start() and end()": "span('a').start().end()",
    "a decorated call": "decorated()",
    "step(name)": "opened.step('b')",
}


def cost_us(statement: str) -> float:
    """With the garbage collector on, as it is in real use."""
    variables = {
        "span": nbprofile.span,
        "decorated": nbprofile.span("a")(lambda: None),
        "opened": nbprofile.span("a").start(),
    }
    timer = timeit.Timer(statement, "import gc; gc.enable()", globals=variables)
    return statistics.median(timer.repeat(ROUNDS, CALLS)) / CALLS * 1e6


def main() -> None:
    print(f"{'µs each':26}{'outside':>9}{'inside':>9}{'on stopping':>13}")
    for name, statement in CASES.items():
        outside_us = cost_us(statement)
        with nbprofile.record(framework="none"):
            inside_us = cost_us(statement)
            stopped = time.perf_counter()
        later_us = (time.perf_counter() - stopped) / (CALLS * ROUNDS) * 1e6
        print(f"{name:26}{outside_us:9.2f}{inside_us:9.2f}{later_us:13.1f}")


if __name__ == "__main__":
    main()
