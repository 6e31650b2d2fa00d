import signal

from tests.support import python

SCRIPT = """
import signal, sys
from unittest import mock
from ced.sweeps.cluster.worker import Worker

signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # As Ray's does.
Worker.cleanup(mock.Mock())

class Garbage:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

Garbage()
"""


def test_a_worker_that_is_signalled_after_its_last_trial_dies_without_a_traceback():
    done = python("-c", SCRIPT)
    assert (done.returncode, "Traceback" in done.stderr) == (-signal.SIGTERM, False)
