import json
import os
from pathlib import Path

import pytest
from hypothesis import settings

from processes import local_client

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=25)
settings.load_profile("seeded")

TESTS = Path(__file__).parent


@pytest.fixture(scope="session")
def reference():
    """Reference values of the LS-SVM, from an independent dense solver."""
    return json.loads((TESTS / "reference/lssvm.json").read_text())


@pytest.fixture(scope="session")
def mnist():
    """The folder of MNIST's test set, as IDX files. They are not part of the project."""
    folder = Path(os.environ.get("MNIST_FOLDER", TESTS.parents[1] / "shared/data/mnist"))
    if not (folder / "t10k-images-idx3-ubyte.gz").exists():
        pytest.skip("needs MNIST's t10k IDX files; set MNIST_FOLDER")
    return folder


@pytest.fixture(scope="session")
def client():
    """Two real worker processes on the loopback interface."""
    with local_client(2) as client:
        yield client
