"""The package works outside the checkout. Its dependencies are borrowed from this environment."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet"]


def wheel(folder):
    subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", folder, CHECKOUT], check=True)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.slow
@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_runs_a_shipped_study(tmp_path, source):
    python = tmp_path / "venv/bin/python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    subprocess.run([*PIP, "--python", python, "install", "--no-deps", source(tmp_path)], check=True)
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert (packages / "lssvm_sweep/sweeps/kernel-table.toml").exists()
    for arguments in ["run kernel-table --set trials=20 --workers 1", "report kernel-table.zarr"]:
        subprocess.run(
            [python.with_name("lssvm-sweep"), *arguments.split()], cwd=tmp_path, check=True
        )
    assert "matched(sigma2=1,flip=f1)" in (tmp_path / "kernel-table.html").read_text()
