import os
from pathlib import Path

import pytest

# Compiling costs more than tiny models save by it. Tests of the compiled loops turn it back on.
os.environ["SQUADLAB_XLA"] = "0"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["SQUADLAB_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared():
    folder = os.environ.get("SQUADLAB_TEST_DATA")
    if not folder:
        pytest.skip("SQUADLAB_TEST_DATA does not name the folder with SQuAD, GloVe and the starter's files")
    return Path(folder)


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    """A finished run of `running.TINY`. Tests share it, so copy it before changing it."""
    from running import TINY, squadlab

    folder = tmp_path_factory.mktemp("tiny") / "run"
    assert squadlab(*TINY, f"--train_dir={folder}").status == 0
    return folder
