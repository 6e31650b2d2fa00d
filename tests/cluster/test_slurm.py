"""launch/slurm.sbatch under a real Slurm, on two nodes whose TMPDIR is too long for a socket.

Stood in: the nodes are namespaces, and their cards are only declared, so the trials train on the CPU.
"""

import json
import re
import shlex
import shutil
from types import SimpleNamespace

import pytest
import yaml

from tests import mini
from tests.cluster.machines import HOME, SHARED
from tests.cluster.slurm import Job, slurm_nodes
from tests.support import ROOT, read_json, read_lines
from tests.sweeps.harness import PAUSING, assert_as_if_unbroken

TMPDIR = "/tmp/" + "long-name-" * 15
TERMINATED = "Terminated. The finished tasks are kept, and the same --out resumes."
SEEDS = [0, 1, 2]
# Ask the Ray of the one job on this node, with the variables of its `ray start` and some changes.
LIST_NODES = """
import json, os, sys, psutil
(start,) = [process for process in psutil.process_iter() if "--block" in process.cmdline()]
(address,) = [word.partition("=")[2] for word in start.cmdline() if word.startswith("--address=")]
os.environ |= start.environ() | json.loads(sys.argv[1])
from ray._raylet import GcsClient
nodes = GcsClient(address=address).get_all_node_info(timeout=60).values()
print(json.dumps({node.node_manager_hostname: dict(node.resources_total) for node in nodes}))
"""


class Sweep:
    """A job whose trials wait in whichever task is armed."""

    def __init__(self, lab, name, options, *overrides):
        self._orders, self.out = lab.shared / f"{name} orders", lab.shared / f"{name} [out]"
        self._orders.mkdir()
        self.arm("task 2")
        arguments = [f"options.orders={SHARED}/{self._orders.name}", f"tasks.groups={mini.GROUPS}"]
        self.job = lab.submit(options, "sweep.yaml", *arguments, *overrides, "--out", self.out.name)

    def arm(self, moment=None):
        for file in self._orders.iterdir():
            file.unlink()
        if moment:
            (self._orders / moment).touch()

    def paused(self, count):
        (armed,) = self._orders.iterdir()
        self.job.run_until(lambda: armed.read_text().count("\n") == count, f"{count} trial(s) wait")
        return read_lines(armed)

    def resume(self, moment=None):
        self.arm(moment)
        self.job.update("StartTime=now")  # Slurm holds a requeued job back for two minutes.

    def finished_tasks(self):
        return {file.parent: read_json(file)["tasks"] for file in self.out.glob("trials/*/progress.json")}


@pytest.fixture(scope="module")
def lab(tmp_path_factory, corpus, encoder):
    folder = tmp_path_factory.mktemp("slurm")
    with slurm_nodes(folder) as nodes:
        head, shared = nodes[0], folder / "shared"
        for node in nodes:
            shutil.copytree(ROOT / "ced", node.home / "checkout" / "ced")
            node.install("checkout")
            node.run(f"mkdir {TMPDIR}")
        shutil.copytree(corpus, shared / "corpus")
        shutil.copytree(encoder, shared / "encoder")
        for file in (PAUSING, ROOT / "launch" / "slurm.sbatch"):
            shutil.copy(file, shared)
        paths = {"method": PAUSING.name, "data.path": "corpus", "encoder.name": f"{SHARED}/encoder"}
        sweep = {"base": mini.SETTINGS | paths, "grid": {"seed": SEEDS}}
        (shared / "sweep.yaml").write_text(yaml.safe_dump(sweep))
        # The login node's own CUDA_VISIBLE_DEVICES, which sbatch passes on, grants nothing.
        head.export(TMPDIR=TMPDIR, CUDA_VISIBLE_DEVICES="0,1", HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1")

        def submit(options, *arguments, variables=f"PATH={HOME}/checkout/.venv/bin:$PATH"):
            command = f"{variables} sbatch --parsable {options} slurm.sbatch {shlex.join(arguments)}"
            return Job(head, shared, f"ulimit -Sn 1024; {command}")  # Slurm passes the limit on to the job.

        yield SimpleNamespace(nodes=nodes, head=head, worker=nodes[1], shared=shared, submit=submit)


def leftovers(lab):
    """The processes and temporary files on both nodes that no daemon accounts for."""
    found = []
    for node in lab.nodes:
        found += re.findall(r".*(?:python|ray|gcs|wandb|srun).*", node.run("ps -eo pid,stat,comm"))
        found += [*node.tmp.glob("ced-*"), *node.tmp.glob("ray"), *node.tmp.glob("wandb*")]
        found += node.tmp.glob("long-name-*/*")
    return found


def ray_nodes(lab, **variables):
    command = shlex.join(["checkout/.venv/bin/python", "-c", LIST_NODES, json.dumps(variables)])
    asking = lab.worker.start(command)
    asking.process.wait()
    return asking.output().splitlines()[-1]


@pytest.fixture(scope="module")
def story(lab):
    """A sweep is preempted, runs out of time and then finishes. A neighbour is preempted and cancelled."""
    seen = SimpleNamespace()

    def other_job(options, command):
        return Job(
            lab.head, lab.shared, f"sbatch --parsable -p urgent {options} --wrap {shlex.quote(command)}"
        )

    holder = other_job("--nodes=2 --gpus-per-node=1", "sleep infinity")  # It has card 0 on each node.
    holder.run_until(lambda: holder["JobState"] == "RUNNING", "the first cards are taken")
    options = "-p gentle --time=60 --nodes=2 --gpus=3 --cpus-per-gpu=1 --mem-per-gpu=2000"
    sweep = seen.sweep = Sweep(lab, "main", options, "resources.gpu=1", "wandb.mode=offline")
    neighbour = seen.neighbour = Sweep(lab, "neighbour", "--nodelist=head --mem=2000", "seed=0")
    seen.trials, seen.neighbours_trials = sweep.paused(3), neighbour.paused(1)
    seen.ray_nodes = ray_nodes(lab)
    seen.raylets = [
        node.run("cd /proc/$(pgrep -n raylet); cat limits; tr '\\0' '\\n' <environ") for node in lab.nodes
    ]
    seen.without_token = ray_nodes(lab, RAY_AUTH_MODE="disabled", RAY_AUTH_TOKEN="")

    # The sweep's partition has a grace time, and the neighbour's has none.
    urgent = other_job("--nodelist=head --cpus-per-task=3", "true")
    seen.preempted = [sweep.job.halt()[0], neighbour.job.halt()[0]]
    urgent.finish()
    seen.leftovers, seen.tasks = leftovers(lab), [sweep.finished_tasks()]

    sweep.resume("task 3")
    neighbour.resume("task 2")
    neighbour.job.run_until(lambda: neighbour.job.output().count("trial(s), of which") == 2, "it goes on")
    sweep.paused(3)
    lab.head.run(f"scancel {neighbour.job.id}")
    seen.cancelled = neighbour.job.halt()

    minutes = int(sweep.job["RunTime"].split(":")[1])
    sweep.job.update(f"TimeLimit={minutes + 2}:00")  # Slurm's warning is now due.
    seen.timed_out = sweep.job.halt()[0]
    seen.leftovers += leftovers(lab)
    seen.tasks.append(sweep.finished_tasks())

    sweep.job.update("TimeLimit=60")
    sweep.resume()
    seen.end = sweep.job.finish()
    seen.leftovers += leftovers(lab)
    lab.head.run(f"scancel {holder.id}")
    return seen


def test_ray_has_what_slurm_granted_on_each_node(story):
    nodes = json.loads(story.ray_nodes)
    assert {name: (has["CPU"], has["GPU"]) for name, has in nodes.items()} == {
        "head": (2, 2),
        "worker": (1, 1),
    }
    memory = {name: (has["memory"] + has["object_store_memory"]) / 2**20 for name, has in nodes.items()}
    assert memory == {"head": 4000, "worker": 2000}


def test_each_trial_gets_one_of_the_jobs_own_cards(story):
    assert sorted(trial["CUDA_VISIBLE_DEVICES"] for trial in story.trials) == ["1", "1", "2"]


def test_ray_may_open_many_files_and_numbers_the_cards_as_slurm_does(story):
    for raylet in story.raylets:
        soft, hard = map(int, re.search(r"Max open files +(\d+) +(\d+)", raylet).groups())
        assert soft >= min(hard, 65_536)
        assert "CUDA_DEVICE_ORDER=PCI_BUS_ID" in raylet


def test_the_log_tells_a_requeued_job_from_a_new_one(story):
    assert re.findall(r"after requeue (\d)", story.sweep.job.output()) == ["1", "2"]


def test_a_job_without_cards_sees_none(story):
    assert "head has 1 CPU and 0 GPU." in story.neighbour.job.output()
    assert [trial["CUDA_VISIBLE_DEVICES"] for trial in story.neighbours_trials] == [""]


def test_ray_refuses_a_client_without_the_jobs_token(story):
    assert "authentication" in story.without_token.lower()


def test_preemption_requeues_with_and_without_a_grace_time(story):
    assert story.preempted == ["PENDING", "PENDING"]


def test_the_time_limit_requeues(story):
    assert story.timed_out == "PENDING"
    assert story.sweep.job.output().count("Time is up, so it is requeued.") == 1


def test_scancel_does_not_requeue(story):
    assert story.cancelled[0] == "CANCELLED"
    assert story.neighbour.job["Restarts"] == "1"


def test_each_end_is_one_line_and_costs_no_trial_a_retry(story):
    for sweep in (story.sweep, story.neighbour):
        output = sweep.job.output()
        assert output.count(TERMINATED) == 2, output
        # The cards are only declared, and so short a training may leave a task unlearnt.
        expected = "train.device is cpu|a run left a task unlearnt"
        assert not re.search(f"Traceback|Error|Warning(?!: ({expected}))", output), output
        assert not [*sweep.out.glob("errors/*"), *sweep.out.glob("drivers/*")]


def test_no_process_and_no_temporary_file_is_left(story):
    assert story.leftovers == []


def test_the_requeued_sweep_redoes_no_task_and_ends_as_an_unbroken_one(story, train):
    assert story.end == ("COMPLETED", 0)
    assert_as_if_unbroken(story.sweep.out, train, SEEDS)
    for count, stored in enumerate(story.tasks, 1):
        assert len(stored) == len(SEEDS)
        for run, tasks in stored.items():  # Each holds the seconds that it took.
            assert read_json(run / "result.json")["tasks"][:count] == tasks


def test_the_requeues_at_the_time_limit_come_to_an_end(lab):
    variables = f"CED_MAX_REQUEUES=1 PATH={HOME}/checkout/.venv/bin:$PATH"
    job = lab.submit("--nodelist=head", "sweep.yaml", "--out", "endless", variables=variables)

    def run_out_of_time():
        job.run_until(lambda: lab.head.has_process("srun"), "the job starts its nodes")
        lab.head.run(f"scancel --batch --signal=USR1 {job.id}")
        return job.halt()

    assert run_out_of_time()[0] == "PENDING"
    job.update("StartTime=now")
    assert run_out_of_time() == ("FAILED", 143)
    assert "Time is up, after 1 requeue(s). Submit the job again" in job.output()
    assert leftovers(lab) == []


def test_the_jobs_status_is_the_sweeps(lab):
    job = lab.submit("", "missing.yaml", "--out=never")
    assert job.finish() == ("FAILED", 2)
    assert "missing.yaml: No such file" in job.output()


def test_a_missing_out_is_refused(lab):
    job = lab.submit("", "sweep.yaml")
    assert job.finish() == ("FAILED", 2)
    assert "needs --out" in job.output()


def test_a_python_without_ced_is_refused(lab):
    job = lab.submit("", "sweep.yaml", "--out=never", variables="")
    assert job.finish() == ("FAILED", 2)
    assert "Activate its environment" in job.output()


def test_a_node_whose_temporary_folder_is_full_is_named(lab):
    lab.worker.run(f"mount -t tmpfs -o size=1m tmpfs {TMPDIR}")
    job = lab.submit("--nodes=2", "sweep.yaml", "--out=never")
    ended = job.finish()
    lab.worker.run(f"umount {TMPDIR}")
    assert ended == ("FAILED", 1)
    assert f"Error: the temporary folder {TMPDIR} on worker is full. Free some space" in job.output()
    assert "Traceback" not in job.output()
    assert leftovers(lab) == []
