import pytest

from gputex.learning.training import train
from tests.learning.quick import few_patches, no_workers  # noqa: F401
from tests.learning.scenes import QUICK, class_folders


@pytest.fixture
def photos(tmp_path):
    return class_folders(tmp_path / "photos")


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return train(class_folders(tmp_path_factory.mktemp("model")), QUICK, workers=1)[0]
