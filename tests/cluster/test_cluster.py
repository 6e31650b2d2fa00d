"""The commands of docs/cluster.md, typed on a laptop, against a head and a worker with real ssh and Ray.

Stood in: the machines are namespaces, and declare one CPU each; `make setup` finds a .venv in place, which
borrows this one's libraries; W&B is a small server. The tests share one cluster, and the last takes it down.
"""

import base64
import shlex
import shutil
import subprocess
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from tests import mini
from tests.cluster.machines import ADDRESSES, SHARED, USER, Machine, make_key, require_machines, wait_until
from tests.support import ROOT, read_json, read_lines, same_weights
from tests.training.wandb_server import KEY, WandbServer

METHOD = Path(__file__).with_name("pausing.py")
SEEDS = [0, 1, 2, 3]
MARKED_VALUES = {
    "HEAD_ADDRESS": ADDRESSES["head"],
    "WORKER_ADDRESSES": ADDRESSES["worker"],
    "USER_NAME": USER,
    "KEY_FILE": "~/.ssh/key",
}
UP = "ray up -y --disable-usage-stats launch/cluster.yaml"
SUBMIT = "launch/cluster.yaml launch/submit_sweep.py -- tune/mine/sweep.yaml"
# The edit that the laptop's code gets once the cluster is up.
COUNT_ENCODINGS = f"""
def _counted(*arguments, encode=Encoder.encode, **options):
    import socket
    with open("{SHARED}/encodings", "a") as file:
        print(socket.gethostname(), file=file)
    return encode(*arguments, **options)
Encoder.encode = _counted
"""


class WatchedWandb(WandbServer):
    """Listens on the head's address, and notes the keys that each address shows."""

    def server_bind(self):
        self.server_address, self.keys_shown = (ADDRESSES["head"], 0), defaultdict(set)

        class Handler(self.RequestHandlerClass):
            def do_POST(self):
                credentials = base64.b64decode(self.headers.get("Authorization", "").rpartition(" ")[2])
                self.server.keys_shown[self.client_address[0]].add(credentials.decode().removeprefix("api:"))
                super().do_POST()

        self.RequestHandlerClass = Handler
        super().server_bind()


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Three machines, on which Ray has not yet run."""
    require_machines()
    folder = tmp_path_factory.mktemp("lab")
    key = make_key(folder)
    head = Machine("head", folder, key)
    worker, laptop = (Machine(name, folder, key, switch=head) for name in ("worker", "laptop"))
    for node in (head, worker):
        node.install("ced-src")
        node.export(RAY_OVERRIDE_RESOURCES='{"CPU": 1, "GPU": 0}', HF_HUB_OFFLINE="1")

    checkout = laptop.home / "checkout"
    cluster_file = (ROOT / "launch" / "cluster.yaml").read_text()
    checkout.mkdir()
    sources = ["launch", *yaml.safe_load(cluster_file)["file_mounts"].values()]
    subprocess.run(["cp", "-a", *sources, checkout], cwd=ROOT, check=True)
    for mark, value in MARKED_VALUES.items():
        cluster_file = cluster_file.replace(mark, value)
    (checkout / "launch" / "cluster.yaml").write_text(cluster_file)
    laptop.install("checkout")

    def type_in(command):
        return laptop.start(f"cd checkout; PATH=$PWD/.venv/bin:$PATH; {command}")

    with ExitStack() as stack:
        for machine in (head, worker, laptop):
            stack.callback(machine.kill)
            machine.boot()
        wandb = head.on_its_network(WatchedWandb)
        stack.callback(wandb.shutdown)
        wandb.url = f"http://{head.address}:{wandb.server_port}"
        head.export(WANDB_BASE_URL=wandb.url, WANDB_ERROR_REPORTING="false")
        yield SimpleNamespace(
            head=head, worker=worker, laptop=laptop, wandb=wandb, shared=folder / "shared", type=type_in
        )


@pytest.fixture(scope="module")
def cluster(lab, corpus, encoder):
    """Up, with a sweep, its method, its corpus, the newest code and a W&B key on the head alone."""
    lab.type(UP).finish()
    wait_for_worker(lab)

    checkout = lab.laptop.home / "checkout"
    shutil.copytree(encoder, lab.shared / "encoder")
    shutil.copytree(corpus, checkout / "tune" / "mine" / "corpus")
    shutil.copy(METHOD, checkout / "tune" / "mine")
    paths = {"method": METHOD.name, "data.path": "corpus", "encoder.name": f"{SHARED}/encoder"}
    sweep = {"base": mini.SETTINGS | paths, "grid": {"seed": SEEDS}, "resources": {"cpu": 0.5, "gpu": 0}}
    (checkout / "tune" / "mine" / "sweep.yaml").write_text(yaml.safe_dump(sweep))
    with (checkout / "ced" / "models" / "encoder.py").open("a") as file:
        file.write(COUNT_ENCODINGS)
    lab.type(UP).finish()
    lab.head.run(f"wandb login {KEY}")
    return lab


@pytest.fixture(scope="module")
def local_runs(train):
    return {seed: train(str(METHOD), {"seed": seed}) for seed in SEEDS}


@pytest.fixture(scope="module")
def broken(cluster):
    """A sweep whose worker is killed while each node has two trials in their second task."""
    groups = shlex.quote(shlex.quote(f"tasks.groups={mini.GROUPS}"))  # For both shells.
    with paused_trials(cluster) as paused:
        submit = cluster.type(f"ray submit {SUBMIT} {groups} wandb.mode=online --out {SHARED}/broken")
        submit.run_until(lambda: paused() == {"head": 2, "worker": 2}, "each node has two trials")
        cluster.worker.kill()
    workers_source = cluster.worker.home / "ced-src"
    try:
        return SimpleNamespace(
            output=submit.finish(),
            folder=cluster.shared / "broken",
            encodings=(cluster.shared / "encodings").read_text().split(),
            workers_code=(workers_source / "ced" / "models" / "encoder.py").read_text(),
            workers_sweeps=[path.name for path in (workers_source / "tune").iterdir()],
        )
    finally:
        cluster.worker.boot()


def wait_for_worker(lab):
    alive = "import ray; ray.init('auto'); exit(sum(node['Alive'] for node in ray.nodes()) != 2)"
    wait_until(lambda: lab.worker.has_process("raylet"), "the head starts Ray on the worker")
    wait_until(lambda: lab.head.start(f'python -c "{alive}"').process.wait() == 0, "the worker joins")


@contextmanager
def paused_trials(cluster):
    """Trials wait before their second task. Yields a function that counts them by host."""
    folder = cluster.shared / "paused"
    folder.mkdir()
    try:
        yield lambda: Counter(path.name.partition("-")[0] for path in folder.iterdir())
    finally:
        shutil.rmtree(folder)


def runs_by_seed(sweep):
    return {read_json(path)["config"]["seed"]: path.parent for path in sweep.glob("trials/*/result.json")}


def assert_like_local_runs(sweep, local_runs, seeds):
    runs = runs_by_seed(sweep)
    assert sorted(runs) == seeds
    for seed, run in runs.items():
        assert same_weights(run, local_runs[seed])
        result, expected = (read_json(folder / "result.json") for folder in (run, local_runs[seed]))
        assert (result["dev_f1"], result["test_f1"]) == (expected["dev_f1"], expected["test_f1"])


def evaluated_tasks(rows):
    return [row["task"] for row in rows if "eval/dev_f1" in row]


def test_an_out_that_the_worker_cannot_see_is_refused(cluster):
    output = cluster.head.run("RAY_ADDRESS=auto ced sweep ced-src/tune/mine/sweep.yaml --out own", status=2)
    assert "worker does not share" in " ".join(output.split())
    assert not (cluster.head.home / "own" / "trials").exists()


def test_a_sweep_that_loses_its_worker_ends_with_the_results_of_local_runs(cluster, broken, local_runs):
    fetch = f"ray rsync-down launch/cluster.yaml {SHARED}/broken/ fetched/"
    cluster.type(fetch).finish()
    assert_like_local_runs(cluster.laptop.home / "checkout" / "fetched", local_runs, SEEDS)


def test_the_workers_trials_go_on_from_their_finished_task(broken):
    results = [read_json(run / "result.json") for run in runs_by_seed(broken.folder).values()]
    hosts = Counter(tuple(task["host"] for task in result["tasks"]) for result in results)
    assert hosts == {("head", "head", "head"): 2, ("worker", "head", "head"): 2}


def test_each_task_has_one_row_in_the_folder_and_in_wandb(cluster, broken):
    runs = runs_by_seed(broken.folder)
    for run in (runs[seed] for seed in SEEDS):
        assert evaluated_tasks(read_lines(run / "history.jsonl")) == [1, 2, 3]
        assert evaluated_tasks(cluster.wandb.rows(read_json(run / "run.json")["wandb_id"])) == [1, 2, 3]


def test_the_worker_runs_code_and_a_method_that_only_the_head_has(broken):
    assert COUNT_ENCODINGS not in broken.workers_code
    assert "mine" not in broken.workers_sweeps
    assert "worker" in broken.encodings


def test_each_node_encodes_the_corpus_once(broken):
    assert sorted(broken.encodings) == ["head", "worker"]


def test_the_heads_wandb_key_reaches_the_worker_and_no_file(cluster, broken):
    assert cluster.wandb.keys_shown[cluster.worker.address] == {KEY}
    assert KEY not in broken.output
    folders = [cluster.shared, cluster.head.home, cluster.head.tmp, cluster.worker.home, cluster.worker.tmp]
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    for node in (cluster.head, cluster.worker):
        assert node.tmp.joinpath("ray") in {path.parents[2] for path in files if path.name == "raylet.out"}
    holders = [path for path in files if not path.is_symlink() and KEY.encode() in path.read_bytes()]
    assert holders == [cluster.head.home / ".netrc"]


def test_a_detached_sweep_outlives_the_laptop_and_another_ray_up(cluster, local_runs):
    with paused_trials(cluster) as paused:
        cluster.type(f"ray submit --tmux {SUBMIT} seed=0 --out {SHARED}/detached").finish()
        wait_until(paused, "the trial is in its second task")
        cluster.laptop.kill()
        shutil.rmtree(cluster.laptop.tmp / "ray")  # As a restart does, and Ray then knows of no cluster.
        cluster.laptop.boot()
        cluster.type(UP).finish()
    watch = "ray exec launch/cluster.yaml 'tmux capture-pane -p -J -S -'"
    wait_until(lambda: "[1/1]" in cluster.type(watch).finish(), "the sweep reports its trial")
    assert_like_local_runs(cluster.shared / "detached", local_runs, [0])


def test_ray_job_submit_runs_a_sweep(cluster, local_runs):
    tunnel = cluster.type("ray dashboard launch/cluster.yaml")
    tunnel.run_until(lambda: ":8265 " in cluster.laptop.run("ss -ltn"), "the tunnel is open")
    sweep = f"ced sweep ced-src/tune/mine/sweep.yaml seed=1 --out {SHARED}/job"
    cluster.type(f"ray job submit --address http://localhost:8265 -- {sweep}").finish()
    assert_like_local_runs(cluster.shared / "job", local_runs, [1])


def test_ced_sweep_joins_the_cluster_and_uses_the_worker_that_came_back(cluster, local_runs):
    wait_for_worker(cluster)
    sweep = f"ced sweep tune/mine/sweep.yaml resources.cpu=1 --out {SHARED}/plain"
    with paused_trials(cluster) as paused:
        command = cluster.head.start(f"cd ced-src; RAY_ADDRESS=auto {sweep}")
        command.run_until(lambda: paused() == {"head": 1, "worker": 1}, "each node has a trial")
    command.finish()
    assert_like_local_runs(cluster.shared / "plain", local_runs, SEEDS)


def test_ray_down_ends_ray_on_both_nodes(cluster):
    nodes = (cluster.head, cluster.worker)
    assert all(node.has_process("raylet") for node in nodes)
    cluster.type("ray down -y launch/cluster.yaml").finish()
    wait_until(lambda: not any(node.has_process("raylet") for node in nodes), "Ray has ended")
