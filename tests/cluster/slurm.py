"""Debian's Slurm on two machines of the test cluster. The head is also where jobs are submitted."""

import os
import re
from contextlib import ExitStack, contextmanager

from tests.cluster.machines import HOME, SHARED, USER, Machine, make_key, require_machines, wait_until

# The nodes claim these, whatever this machine has. Each card is another /dev/null.
CPUS, CARDS = {"head": 4, "worker": 3}, {"head": 3, "worker": 2}

_CONFIGURATION = f"""
ClusterName=lab
SlurmctldHost=head
SlurmUser={USER}
SlurmdUser={USER}
StateSaveLocation=/run/slurm/state
SlurmdSpoolDir=/run/slurm/spool
SlurmctldLogFile={HOME}/slurmctld.log
SlurmdLogFile={HOME}/slurmd.log
MailProg=/bin/true
SlurmdParameters=config_overrides
# This signals every process of a job. Control groups belong to the real machine, and are left alone.
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
# As on many clusters. Accelerate must not see its variables.
MpiDefault=pmi2
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
GresTypes=gpu
DefMemPerCPU=1000
MessageTimeout=60
KillWait=120
SchedulerParameters=sched_interval=1,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=head CPUs={CPUS["head"]} RealMemory=8000 Gres=gpu:{CARDS["head"]}
NodeName=worker CPUs={CPUS["worker"]} RealMemory=8000 Gres=gpu:{CARDS["worker"]}
PartitionName=usual Nodes=ALL Default=YES
PartitionName=gentle Nodes=ALL GraceTime=600
PartitionName=urgent Nodes=ALL PriorityTier=2
"""
_DAEMONS = f"""
set -e
mkdir -p /run/munge /run/slurm/state /run/slurm/spool
for card in 0 1 2; do mknod /run/nvidia$card c 1 3; done
munged --force --key-file={SHARED}/munge.key --log-file=$HOME/munged.log --seed-file=/run/munge/seed
if [[ $HOSTNAME == head ]]; then slurmctld; fi
slurmd
"""


@contextmanager
def slurm_nodes(folder):
    require_machines("munged", "sbatch", "slurmctld", "slurmd")
    key = make_key(folder)
    head = Machine("head", folder, key)
    nodes = [head, Machine("worker", folder, key, switch=head)]
    shared = folder / "shared"
    (shared / "munge.key").write_bytes(os.urandom(128))
    (shared / "slurm.conf").write_text(_CONFIGURATION)
    cards = [f"NodeName={name} Name=gpu File=/run/nvidia[0-{n - 1}]\n" for name, n in CARDS.items()]
    (shared / "gres.conf").write_text("".join(cards))
    with ExitStack() as stack:
        for node in nodes:
            node.export(SLURM_CONF=f"{SHARED}/slurm.conf")
            (node.home / "ray_bootstrap_config.yaml").write_text("{}")  # Or Ray probes cloud metadata.
            stack.callback(node.kill)
            node.boot()
            node.run(_DAEMONS)
        wait_until(lambda: "2 idle" in head.run("sinfo -h -p usual -o '%D %T'"), "Slurm has both nodes")
        yield nodes


class Job:
    def __init__(self, head, shared, submission):
        """`submission` is a command line with `sbatch --parsable`, which is run in the shared folder."""
        self._head = head
        self.id = head.run(f"cd {SHARED}; {submission}").split()[-1]
        self._log = shared / f"slurm-{self.id}.out"

    def __getitem__(self, field):
        """A field of `scontrol show job`."""
        return re.search(rf"\s{field}=(\S*)", self._head.run(f"scontrol show job {self.id}"))[1]

    def output(self):
        return self._log.read_text() if self._log.exists() else ""

    def update(self, fields):
        self._head.run(f"scontrol update JobId={self.id} {fields}")

    def run_until(self, condition, what):
        def is_met():
            assert self["JobState"] in ("PENDING", "RUNNING"), self.output()
            return condition()

        wait_until(is_met, f"{what}: see {self._log}")

    def halt(self):
        """Wait until the job has left its nodes. Returns its state and its exit status."""
        wait_until(lambda: self["JobState"] not in ("RUNNING", "COMPLETING"), f"job {self.id} halts")
        return self["JobState"], int(self["ExitCode"].partition(":")[0])

    def finish(self):
        wait_until(lambda: self["JobState"] != "PENDING", f"job {self.id} starts")
        return self.halt()
