"""What a sweep covers, and what it takes to reproduce it."""

import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import xarray as xr

from lssvm_sweep import units
from lssvm_sweep.plot.cells import axes_of
from lssvm_sweep.report.text_tables import clipped, span

MAX_RUNS = 20
"""The latest ones are listed."""
MAX_STUDY_LETTERS = 20_000


@dataclass(frozen=True)
class Step:
    """A study, and the runs in a row that were of it."""

    file: str
    toml: str
    command: str
    runs: list[str]


@dataclass(frozen=True)
class Provenance:
    steps: list[Step]
    earlier_runs: int
    facts: dict[str, str]


def scope(ds: xr.Dataset) -> str:
    return " · ".join(span(ds, axis) for axis in axes_of(ds))


def record(ds: xr.Dataset) -> Provenance:
    runs = ds.attrs.get("runs", [])
    steps: list[Step] = []
    versions = None
    for run in runs[-MAX_RUNS:]:
        toml = as_toml(run["study"])
        if len(toml) > MAX_STUDY_LETTERS:
            toml = f"{clipped(toml, MAX_STUDY_LETTERS)}\n# The store's attribute `runs` has it all."
        if not steps or toml != steps[-1].toml:
            file = f"study-{len(steps) + 1}.toml"
            command = f"lssvm-sweep run {file} --out {shlex.quote(runs[0]['name'] + '.zarr')}"
            steps.append(Step(file, toml, command, []))
        started = run["started"][:19].replace("T", " ")
        wall, cpu = (units.duration(run[f"{clock}_seconds"]) for clock in ("wall", "cpu"))
        text = f"Started {started} UTC: {run['outcome']}, after {wall} and {cpu} of CPU."
        if run["versions"] != versions:
            versions = run["versions"]
            text += f" With {', '.join(f'{name} {number}' for name, number in versions.items())}."
        steps[-1].runs.append(text)

    keys = ("seed", "precision", "sampler_version", "format_version")
    facts = {key.replace("_", " "): str(ds.attrs[key]) for key in keys if key in ds.attrs}
    facts |= {f"SHA-256 of {key}": value for key, value in ds.attrs.get("checksums", {}).items()}
    return Provenance(steps, max(len(runs) - MAX_RUNS, 0), facts)


def as_toml(study: Mapping[str, Any]) -> str:
    """A study file with the same keys."""
    tables = {key: value for key, value in study.items() if isinstance(value, dict)}
    lines = [_entry(key, value) for key, value in study.items() if key not in tables]
    for name, table in tables.items():
        lines += ["", f"[{_key(name)}]", *(_entry(key, value) for key, value in table.items())]
    return "\n".join(lines)


def _entry(key: str, value: Any) -> str:
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        return "\n".join([f"{_key(key)} = [", *(f"  {_inline(item)}," for item in value), "]"])
    return f"{_key(key)} = {_inline(value)}"


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _inline(key)


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_key(k)} = {_inline(v)}' for k, v in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    # JSON's scalars are TOML's, except that TOML also forbids a raw DEL.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
