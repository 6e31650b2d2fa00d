import pytest

from tests.mini import TO_CONVERGENCE
from tests.tagging.stream import GROUPS, write_corpus


@pytest.fixture(scope="session")
def phrases(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("phrases"))


@pytest.fixture(scope="session")
def tag(train, phrases):
    """The mini trainer on that corpus."""

    def run(method, overrides=None, out=None):
        return train(method, {"data.path": phrases, "tasks.groups": GROUPS, **(overrides or {})}, out)

    return run


@pytest.fixture(scope="session")
def tagger(tag):
    return tag("retain", TO_CONVERGENCE)
