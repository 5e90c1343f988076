import pytest

from analysis import synthetic


@pytest.fixture(scope="session")
def ds():
    """Shared, so never changed in place."""
    return synthetic.dataset()


@pytest.fixture(scope="session")
def unfinished(ds):
    return synthetic.interrupted(ds)
