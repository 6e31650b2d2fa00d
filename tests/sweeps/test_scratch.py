"""The temporary folder of Ray and its workers."""

import errno
import os
import stat
import tempfile
from pathlib import Path

import pytest

from ced.errors import TrainingError
from ced.sweeps.cluster.scratch import scratch_folder
from tests.support import python

LONGEST_RAY_SOCKET = "ray/session_2026-12-31_23-59-59_999999_4194304/sockets/plasma_store"


@pytest.fixture
def fill(monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))

    def fill(number=errno.ENOSPC):
        def refuse(**_):
            raise OSError(number, os.strerror(number))

        monkeypatch.setattr(tempfile, "TemporaryFile", refuse)

    return fill


@pytest.mark.parametrize("name", ["a" * 9, "a" * 10, "é" * 9, "a" * 33, "a" * 250])
def test_rays_sockets_fit_and_the_files_lie_in_tmpdir(name, monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as parent:  # 16 characters, unlike pytest's folders.
        root = Path(parent, name)
        root.mkdir()
        monkeypatch.setenv("TMPDIR", str(root))
        with scratch_folder() as folder:
            assert len(os.fsencode(folder / LONGEST_RAY_SOCKET)) <= 107
            assert folder.resolve().parent == root.resolve()
            assert stat.S_IMODE(folder.stat().st_mode) == 0o700
            (folder / "log").touch()
        assert not list(root.iterdir())
        assert folder.parent == root or not folder.parent.exists()


def test_multiprocessing_can_listen_there(monkeypatch, tmp_path):
    (root := tmp_path / ("a" * 200)).mkdir()
    monkeypatch.setenv("TMPDIR", str(root))
    with scratch_folder() as folder:
        listen = "from multiprocessing.connection import Listener; print(Listener().address)"
        assert python("-c", listen, env={"TMPDIR": folder}).stdout.startswith(str(folder))


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EDQUOT])
def test_a_full_folder_is_named_with_the_fix(fill, tmp_path, number):
    fill(number)
    with (
        pytest.raises(TrainingError, match=f"folder {tmp_path} on .* is full.* set TMPDIR"),
        scratch_folder(),
    ):
        pass


def test_a_folder_that_fills_up_later_explains_rays_error(fill, tmp_path):
    with pytest.raises(TrainingError, match=f"folder {tmp_path} on .* is full"), scratch_folder():  # noqa: PT012
        fill()
        raise RuntimeError("The Ray Tune run failed.")


def test_work_that_outlasts_a_full_folder_ends_with_a_warning(fill, tmp_path, caplog):
    with scratch_folder():
        fill()
    assert f"the temporary folder {tmp_path} on" in caplog.text


def test_an_error_is_left_as_it_is_while_there_is_room():
    with pytest.raises(RuntimeError, match="a bug"), scratch_folder():
        raise RuntimeError("a bug")
