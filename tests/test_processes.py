import os
import subprocess

from ced import processes
from tests.sweeps.harness import eventually, kill


def orphan(scratch):
    command = ["sh", "-c", "sleep 60 >/dev/null & echo $!"]
    return int(subprocess.check_output(command, env=os.environ | {"TMPDIR": str(scratch)}))


def test_an_orphan_is_found_by_its_temporary_folder_and_no_other_process_is(tmp_path):
    ours, other = orphan(tmp_path / "ours"), orphan(tmp_path / "ours too")
    try:
        assert ours not in [process.pid for process in processes.with_descendants(processes.children())]
        found = eventually(lambda: processes.working_in(tmp_path / "ours"), "the orphan", seconds=30)
        assert [process.pid for process in found] == [ours]
    finally:
        kill(ours, other)
