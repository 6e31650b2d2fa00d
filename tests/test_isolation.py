import os
import signal
import subprocess
import time

import pytest

import ced
from ced.isolation import call_in_new_process
from tests.support import python


def test_a_script_without_a_main_guard_runs_once(tmp_path):
    lines = [
        "import os",
        "from ced.isolation import *",
        "print(call_in_new_process(os.getppid) == os.getpid())",
    ]
    (tmp_path / "script.py").write_text("\n".join(lines))
    assert (
        python(tmp_path / "script.py", env=os.environ | {"PYTHONPATH": ced.__path__[0] + "/.."}).stdout
        == "True\n"
    )


def test_an_error_keeps_its_kind_and_message(tmp_path):
    with pytest.raises(ced.UserError, match=r"absent\.txt: No such file"):
        call_in_new_process(ced.files.read_text, tmp_path / "absent.txt")


def test_a_killed_or_hanging_process_is_an_error():
    with pytest.raises(ced.TrainingError, match="ended with the status -9"):
        call_in_new_process(signal.raise_signal, signal.SIGKILL)
    with pytest.raises(subprocess.TimeoutExpired):
        call_in_new_process(time.sleep, 600, timeout=0.5)
