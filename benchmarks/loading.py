"""Time and memory to load 17,500 and 70,000 samples of 784 features, in each format.

Two of ten classes are kept. Time should grow with the file, and memory with the rows kept.
Each load runs in a new process, beside the plain NumPy call that reads the whole file.
"""

import gzip
import struct
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil

from lssvm_sweep.errors import InputError
from lssvm_sweep.study.real_data import DataSection

COUNTS, P = (17_500, 70_000), 784
IDX_HEADER = struct.Struct(">4B2I")
WITH_NUMPY = {
    "idx.gz": lambda path: np.frombuffer(gzip.decompress(path.read_bytes()), "u1").astype(float),
    "npy": np.load,
    "csv": lambda path: np.loadtxt(path, delimiter=","),
}


def save(path: Path, count: int, p: int = P, claimed: int | None = None) -> Path:
    """Like MNIST: bytes, four fifths of them 0. The labels go beside the file."""
    rng = np.random.default_rng(0)
    samples = rng.integers(0, 256, (count, p), "u1") * (rng.integers(0, 5, (count, p), "u1") == 0)
    np.save(path.with_name("labels.npy"), np.arange(claimed or count) % 10)
    if path.suffix == ".npy":
        np.save(path, samples.astype(float))
    elif path.suffix == ".csv":
        words = np.arange(256).astype(str).astype(object)
        with path.open("w") as file:
            file.writelines(",".join(words[row]) + "\n" for row in samples)
    else:
        content = IDX_HEADER.pack(0, 0, 8, 2, claimed or count, p) + samples.tobytes()
        path.write_bytes(gzip.compress(content, 1) if path.suffix == ".gz" else content)
    return path


def load(path: Path) -> None:
    DataSection(file=path.name, labels="labels.npy", classes=[1, 7]).load(path.parent)


def refuse(path: Path) -> None:
    try:
        load(path)
    except InputError:
        return
    raise AssertionError(f"{path} was accepted")


def with_numpy(path: Path) -> None:
    WITH_NUMPY[path.name.partition(".")[2]](path)


def peak_bytes() -> int:
    """Linux's high-water mark of this process. `ru_maxrss` would include the parent's."""
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def measure_here(function, path: Path) -> tuple[float, float]:
    before, start = psutil.Process().memory_info().rss, time.process_time()
    function(path)
    return time.process_time() - start, (peak_bytes() - before) / 1e6


def measure(function, path: Path) -> tuple[float, float]:
    """CPU seconds, and the peak of memory in MB."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure_here, function, path).result()


def main(folder: Path) -> None:
    print(f"{'':8}{'CPU s':>8}{'x quarter':>11}{'x NumPy':>9}{'peak MB':>9}", end="")
    print(f"{'x quarter':>11}{'x NumPy':>9}")
    for form in WITH_NUMPY:
        path = folder / f"samples.{form}"
        small, large = (np.array(measure(load, save(path, count))) for count in COUNTS)
        growth, share = large / small, large / measure(with_numpy, path)
        print(f"{form:8}{large[0]:8.2f}{growth[0]:11.1f}{share[0]:9.1f}", end="")
        print(f"{large[1]:9.0f}{growth[1]:11.1f}{share[1]:9.2f}")
    print(f"The rows kept take {COUNTS[1] / 5 * P * 8 / 1e6:.0f} MB.")
    for form in ("npy", "csv"):
        seconds, peak = measure(load, save(folder / f"wide.{form}", 200, 50_000))
        print(f"200 x 50,000 as {form}: {seconds:.2f} s, {peak:.0f} MB")
    for form in ("idx", "idx.gz"):
        seconds, peak = measure(refuse, save(folder / f"short.{form}", 7000, claimed=70_000))
        print(f"7,000 rows that claim 70,000, as {form}: refused in {seconds:.2f} s, {peak:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
