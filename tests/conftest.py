import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    folder = os.environ.get("SQUADLAB_TEST_DATA")
    if not folder:
        pytest.skip(
            "SQUADLAB_TEST_DATA does not name the folder with SQuAD, GloVe and the starter's checkpoint"
        )
    return Path(folder)
