"""Score the first finding of each recording in a folder against the folder's expected.json."""

from __future__ import annotations

import argparse
import json
import re
from pathlib import Path
from typing import Any

import pandas as pd

import nbprofile

TOLERANCE = 0.15
HARMLESS_SPEEDUP = 1.05


def checks(findings: pd.DataFrame, expected: dict[str, Any]) -> dict[str, bool]:
    """The checks that apply to a job, and whether each holds."""
    if expected["kind"] is None:
        return {"quiet": not (findings["speedup"] > HARMLESS_SPEEDUP).any()}
    if findings.empty:
        return dict.fromkeys(["kind", "function", "speedup"], False)
    first = findings.iloc[0]
    # The function alone: a file may be named after it, and a longer name may contain it.
    named = rf"\b{re.escape(expected['function'])}\b(?!\.py)"
    return {
        "kind": first["kind"] == expected["kind"],
        "function": bool(re.search(named, f"{first['source']} {first['title']}")),
        "speedup": bool(abs(first["speedup"] / expected["speedup"] - 1) <= TOLERANCE),
    }


def _line(findings: pd.DataFrame, expected: dict[str, Any], held: dict[str, bool]) -> str:
    marks = ", ".join(f"{check} {'yes' if holds else 'NO'}" for check, holds in held.items())
    planted = "healthy"
    if expected["kind"]:
        planted = f"{expected['kind']} in {expected['function']}, {expected['speedup']:.2f}×"
    found = "nothing"
    if not findings.empty:
        first = findings.iloc[0]
        found = f"{first['kind']} at {first['source'] or 'no line'}, {first['speedup']:.2f}×"
    return f"{marks}\n    planted: {planted}\n    found:   {found}"


def score(folder: Path) -> None:
    results = []
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        findings = nbprofile.load(folder / name).findings
        held = checks(findings, expected)
        print(f"{name}: {_line(findings, expected, held)}")
        results.append(held | {"all": all(held.values())})
    print()
    for check in ("kind", "function", "speedup", "quiet", "all"):
        own = [held[check] for held in results if check in held]
        print(f"{check}: {sum(own)} of {len(own)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="one half of what record.py wrote")
    score(parser.parse_args().folder)
