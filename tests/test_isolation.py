import os
import signal
from concurrent.futures import Future

import pytest

import ced
from ced.isolation import call_in_new_process
from tests.support import python
from tests.sweeps.harness import eventually, has_ended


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


def test_a_killed_process_is_an_error():
    with pytest.raises(ced.TrainingError, match="memory"):
        call_in_new_process(signal.raise_signal, signal.SIGKILL)


def test_a_process_that_hangs_is_ended_with_its_own(tmp_path, monkeypatch):
    pid, real = tmp_path / "pid", Future.result

    def giving_up_once_it_hangs(call, timeout):
        eventually(lambda: pid.exists() and pid.read_text(), "the helper's own process")
        return real(call, timeout=0)

    monkeypatch.setattr(Future, "result", giving_up_once_it_hangs)
    with pytest.raises(TimeoutError):
        call_in_new_process(os.system, f"echo $$ >{pid}; exec sleep 600")
    eventually(lambda: has_ended(int(pid.read_text())), "its end", seconds=30)
