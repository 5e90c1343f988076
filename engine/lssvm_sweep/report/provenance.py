"""What a sweep covers, and what it takes to reproduce it."""

import shlex
from dataclasses import dataclass

import tomli_w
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
        toml = tomli_w.dumps(run["study"]).rstrip()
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
    checksums = ds.attrs.get("checksums", {}) | ds.attrs.get("code", {})
    facts |= {f"SHA-256 of {key}": value for key, value in checksums.items()}
    return Provenance(steps, max(len(runs) - MAX_RUNS, 0), facts)
