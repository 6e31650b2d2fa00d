"""Sweeps on S3, against SeaweedFS on loopback."""

import json
import os
import pickle
import shutil
import socket
import subprocess
import time
import uuid
from contextlib import ExitStack, closing, suppress
from types import SimpleNamespace

import pytest
from pyarrow import fs

import ced
from benchmarks.synthetic_runs import manifest, write_listing, write_run
from ced.config.entries import read_overrides
from ced.errors import RefusedKeys
from ced.sweeps.cluster.failures import Failure
from ced.sweeps.storage import s3 as requests
from ced.sweeps.storage.bucket import Bucket
from ced.sweeps.storage.credentials import Credentials
from ced.sweeps.storage.sweep_folder import SweepFolder
from ced.sweeps.storage.trials import stored_identities
from ced.training import loop
from ced.training.plan import Planner
from ced.training.run import execute, task_by_task
from tests.support import offline_wandb_run, read_json, same_weights
from tests.sweeps.harness import assert_as_if_unbroken, eventually, kill, plan_trials, work_on
from tests.sweeps.s3_proxy import S3Proxy

KEYS = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "made-up-s3-secret"}
PORTS = [f"-{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    if not shutil.which("weed"):
        lacking = pytest.fail if os.environ.get("CED_TEST_REQUIRE_TOOLS") else pytest.skip
        lacking("needs SeaweedFS's `weed` on the PATH")
    folder = tmp_path_factory.mktemp("s3")
    with ExitStack() as sockets:
        ports = {flag: sockets.enter_context(socket.create_server(("127.0.0.1", 0))) for flag in PORTS}
        ports = {flag: listener.getsockname()[1] for flag, listener in ports.items()}
    keys = [{"accessKey": name, "secretKey": KEYS["AWS_SECRET_ACCESS_KEY"]} for name in ("tester", "renewed")]
    user = {"name": "tester", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    command = ["weed", "server", "-s3", "-ip=127.0.0.1", "-dir=.", "-s3.config=s3.json", "-s3.port.iceberg=0"]
    command += [
        "-master.volumeSizeLimitMB=64",
        "-volume.max=32",
        "-volume.minFreeSpace=0",
        "-master.peers=none",
    ]
    command += [f"{flag}={port}" for flag, port in ports.items()]
    endpoint = f"http://127.0.0.1:{ports['-s3.port']}"

    def is_writable():
        assert server.poll() is None, (folder / "log").read_text()
        with suppress(OSError):
            files.create_dir("results")
            files.open_output_stream("results/probe").close()
            return True
        return False

    with (
        pytest.MonkeyPatch.context() as patch,
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server,
    ):
        try:
            for name, value in (KEYS | {"AWS_ENDPOINT_URL": endpoint}).items():
                patch.setenv(name, value)
            files = fs.S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True)
            eventually(is_writable, "the S3 server")
            yield files
        finally:
            server.kill()


@pytest.fixture
def bucket(s3):
    return Bucket(f"s3://results/my sweeps/{uuid.uuid4().hex}")


@pytest.fixture
def fetch(s3, tmp_path):
    def download(bucket):
        (folder := tmp_path / uuid.uuid4().hex).mkdir()
        fs.copy_files(bucket.uri.removeprefix("s3://"), str(folder), source_filesystem=s3)
        return folder

    return download


@pytest.fixture(scope="module")
def trial(mini_settings, train):
    planner = Planner()
    plan = planner.plan(read_overrides(mini_settings | {"method": "kt"}))
    return plan, planner.corpus(plan.settings), train("kt")


def test_a_killed_trial_resumes_from_s3_and_the_sweep_can_be_fetched(
    bucket, fetch, sweep_file, sweeps, train
):
    file = sweep_file("grid: {seed: [1]}", **sweeps.settings)
    sweeps.arm("checkpoint")
    sweeps.start(file, bucket.uri, "wandb.mode=offline")
    (paused,) = sweeps.paused()
    assert ced.status(bucket.uri)["state"] == "running"
    with pytest.raises(ced.UserError, match=f"another process is writing to .* process {sweeps.driver.pid}"):
        ced.sweep(file, out=bucket.uri)
    kill(paused["pid"])
    sweeps.arm("task 1")  # A trial that began anew would wait there for ever.
    assert f"  {bucket.uri}/trials/" in sweeps.end()
    assert "wandb sync DIR/trials/*/*/wandb/offline-run-*" in sweeps.output()

    assert ced.status(bucket.uri)["state"] == "ended"

    fetched = fetch(bucket)
    assert_as_if_unbroken(fetched, train, [1])
    for out in (bucket.uri, fetched):
        assert [trial["status"] for trial in ced.sweep(file, out=out)["trials"]] == ["finished"]
    assert len(list(fetched.glob("trials/*/*/wandb/offline-run-*/*.wandb"))) == 1
    secret = KEYS["AWS_SECRET_ACCESS_KEY"].encode()
    assert not [path for path in fetched.rglob("*") if path.is_file() and secret in path.read_bytes()]
    with pytest.raises(ced.UserError, match="holds a different sweep"):
        ced.sweep(file, ["seed=2"], out=bucket.uri)


# A run writes 12 objects: its start, a checkpoint at each of three tasks, and eight files at the end.
@pytest.mark.parametrize("write", [2, 4, 5, 9, 12])
def test_a_run_cut_off_at_any_upload_is_unfinished_and_resumes_exactly(bucket, fetch, trial, stop_at, write):
    plan, corpus, unbroken = trial
    stop_at(Bucket, "write", write)
    with pytest.raises(KeyboardInterrupt), bucket.open_run(plan.identity) as run:  # noqa: PT012
        try:
            execute(plan, corpus, run, "cut off")
        finally:
            wandb_id = read_json(run.path / "run.json")["wandb_id"]
    assert SweepFolder(bucket).outcome(plan.identity)["status"] == "pending"

    with bucket.open_run(plan.identity) as run:
        assert len(run.finished_tasks()) == min(3, write - 2)
        execute(plan, corpus, run, "resumed")
    (result,) = fetch(bucket).rglob("result.json")
    assert same_weights(result.parent, unbroken)
    assert read_json(result.with_name("run.json"))["wandb_id"] == wandb_id
    assert bucket.children("checkpoints") == []


@pytest.mark.usefixtures("checkpoint_every_epoch")
@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_checkpoint_within_a_task_is_in_the_bucket_until_the_task_ends(
    bucket, fetch, trial, stop_at, caplog, is_damaged
):
    plan, corpus, unbroken = trial
    first, *later = (task["epochs"] for task in read_json(unbroken / "result.json")["tasks"])
    stop_at(loop, "train_epoch", first + 2)
    with pytest.raises(KeyboardInterrupt), bucket.open_run(plan.identity) as run:
        execute(plan, corpus, run, "cut off")
    assert stored_identities(bucket) == [plan.identity]
    if is_damaged:
        bucket.write(f"checkpoints/{plan.identity}.epochs", b"PK")
    stop_at(loop, "train_epoch", sum(later) + is_damaged)  # One more than it should take.
    with bucket.open_run(plan.identity) as run:
        execute(plan, corpus, run, "resumed")
    (result,) = fetch(bucket).rglob("result.json")
    assert same_weights(result.parent, unbroken)
    assert (f"{plan.identity}.epochs" in caplog.text, bucket.children("checkpoints")) == (is_damaged, [])


def test_two_writers_of_one_trial_leave_one_whole_result(bucket, fetch, trial, monkeypatch):
    plan, corpus, unbroken = trial
    real_write, overtaken = Bucket.write, []

    with bucket.open_run(plan.identity) as first, bucket.open_run(plan.identity) as second:
        with closing(task_by_task(plan, corpus, second, "second")) as behind:
            next(behind)

            def write(self, name, content):
                """The second finishes while the first is in mid-upload."""
                if name.endswith("weights.safetensors") and not overtaken:
                    overtaken.append(name)
                    list(behind)
                real_write(self, name, content)

            monkeypatch.setattr(Bucket, "write", write)
            execute(plan, corpus, first, "first")
        assert second.result()
    (result,) = fetch(bucket).rglob("result.json")
    assert same_weights(result.parent, unbroken)
    assert {path.name for path in result.parent.rglob("*")} == {p.name for p in unbroken.rglob("*")}


def test_an_unfinished_trial_is_finished_after_a_copy_in_either_direction(bucket, fetch, trial):
    plan, corpus, _ = trial
    bucket.write(f"trials/{plan.identity}/cut-off/history.jsonl", b"")
    from_bucket = SweepFolder.at(fetch(bucket))
    bucket.write(f"trials/{plan.identity}/run.json", json.dumps({"format": 1} | plan.manifest()).encode())
    for folder in (from_bucket, SweepFolder(bucket)):
        assert folder.outcome(plan.identity)["status"] == "pending"
        with folder.storage.open_run(plan.identity) as run:
            execute(plan, corpus, run, "copied")
        assert folder.outcome(plan.identity)["status"] == "finished"


def test_a_place_that_cannot_hold_the_sweep_is_refused(bucket, sweep_file, monkeypatch):
    file = sweep_file("grid: {seed: [1]}")
    bucket.write("thesis.tex", b"mine")
    for out, message in [
        (bucket.uri, "holds other files than a sweep"),
        ("s3://absent/sweep", "there is no bucket"),
        ("s3://name:secret@results/sweep", "^--out holds a key or a port. Write s3://BUCKET/FOLDER, and set"),
        ("s3://", "Write s3://BUCKET/FOLDER"),
        ("s3://results/sweep?endpoint_override=127.0.0.1:9", "AWS_ENDPOINT_URL"),
        ("gs://results/sweep", "cannot be stored at gs://"),
    ]:
        with pytest.raises(ced.UserError, match=message):
            ced.sweep(file, out=out)
    assert bucket.children("") == ["thesis.tex"]
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(ced.UserError, match="AWS credentials"):
        ced.sweep(file, out="s3://results/unseen")


@pytest.fixture
def proxy(s3, monkeypatch):
    """Pauses between tries only advance a made-up clock."""
    clock = SimpleNamespace(now=0)
    clock.monotonic, clock.sleep = (
        lambda: clock.now,
        lambda seconds: setattr(clock, "now", clock.now + seconds),
    )
    monkeypatch.setattr(requests, "time", clock)
    monkeypatch.setattr(requests, "connection", requests._S3Connection())
    with S3Proxy(os.environ["AWS_ENDPOINT_URL"]) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        proxy.clock = clock
        yield proxy
        proxy.shutdown()


@pytest.fixture
def stored_keys(monkeypatch, tmp_path):
    """Put the keys where `aws configure` would, and none in the environment."""
    for name in KEYS:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(file := tmp_path / "credentials"))

    def store(key_id):
        secret = KEYS["AWS_SECRET_ACCESS_KEY"]
        file.write_text(f"[default]\naws_access_key_id={key_id}\naws_secret_access_key={secret}\n")

    store("tester")
    return store


@pytest.mark.parametrize(
    "fault", [(503, "SlowDown"), (500, "InternalError"), (400, "RequestTimeout"), (429, "")]
)
def test_a_running_sweep_waits_out_minutes_of_errors(bucket, proxy, fault):
    proxy.fault = lambda request: proxy.clock.now < 120 and fault
    for operation, expected in [
        (lambda own: own.write("a/b", b"12"), None),
        (lambda own: own.read("a/b"), b"12"),
        (lambda own: own.sizes("a"), {"a/b": 2}),
        (lambda own: own.remove("a/b"), None),
    ]:
        proxy.clock.now = 0
        assert operation(bucket.patient()) == expected
    proxy.clock.now = 0
    with pytest.raises(ced.UserError, match="cannot be read"):
        bucket.require_usable("sweep.json")
    proxy.fault = lambda request: fault
    with pytest.raises(ConnectionError, match="a/b"):
        bucket.patient().read("a/b")


def test_a_search_on_a_cluster_outlives_an_outage_and_the_expiry_of_its_keys(
    bucket, proxy, head, stored_keys, sweep_file, sweeps
):
    lines = ["search: tpe", "samples: 6", "grid: {sam.rho: {uniform: [0.01, 0.5]}}"]
    sweeps.arm("task 2")
    sweeps.start(sweep_file(*lines, **sweeps.settings), bucket.uri)
    sweeps.paused()
    outage = []

    def fault(request):
        if request.key_id == "tester":
            return 400, "ExpiredToken"
        if request.method == "GET" and request.target.endswith("sweep.json") and not outage:
            outage.append(time.monotonic())  # The search is about to list its sixth setting.
        return outage and time.monotonic() < outage[0] + 9 and (503, "SlowDown")

    proxy.fault = fault
    stored_keys("renewed")
    sweeps.arm()
    output = sweeps.end()
    assert outage
    assert (output.count("] dev F1"), "will go on" in output) == (6, False)


def test_keys_that_cannot_be_renewed_halt_the_sweep_at_once(bucket, proxy):
    proxy.fault = lambda request: (400, "ExpiredToken")
    with pytest.raises(RefusedKeys, match="ExpiredToken") as refusal:
        bucket.patient().read("sweep.json")
    assert (Failure.of(refusal.value).action, proxy.clock.now) == ("halt", 0)


def test_a_worker_gets_the_drivers_stored_keys_and_options(bucket, proxy, stored_keys, monkeypatch):
    bucket.write("file", b"1")
    assert "x-amz-checksum-crc32" in proxy.requests[-1].headers
    monkeypatch.setenv("AWS_REQUEST_CHECKSUM_CALCULATION", "when_required")
    monkeypatch.setenv("AWS_REGION", "eu-west-3")
    sent = pickle.dumps(Credentials.of_this_process(bucket))
    for name in ("ENDPOINT_URL", "REGION", "SHARED_CREDENTIALS_FILE", "REQUEST_CHECKSUM_CALCULATION"):
        monkeypatch.delenv(f"AWS_{name}")
    (credentials := pickle.loads(sent)).adopt()
    bucket.write("file", b"2")
    headers = proxy.requests[-1].headers
    assert (len(proxy.requests), "x-amz-checksum-crc32" in headers) == (2, False)
    assert "tester/" in headers["authorization"]
    assert "/eu-west-3/" in headers["authorization"]
    assert KEYS["AWS_SECRET_ACCESS_KEY"] not in repr(credentials)


def test_a_read_during_an_overwrite_is_whole(bucket, proxy, s3):
    def overwrite(request):
        with s3.open_output_stream(bucket.location("file").removeprefix("s3://")) as file:
            file.write(b"[" + b" " * len(proxy.requests) + b"]")

    proxy.fault = overwrite
    assert json.loads(bucket.read("file")) == []


def test_a_role_that_may_use_only_the_sweeps_prefix_is_enough(bucket, proxy, s3, sweep_file):
    def policy(request):
        prefix, key = bucket.uri.removeprefix("s3://results/") + "/", request.target.removeprefix("/")
        is_absent = request.method == "GET" and "?" not in key and not s3.get_file_info(key).is_file
        return (prefix not in request.target or is_absent) and (403, "AccessDenied")

    proxy.fault = policy
    file = sweep_file("grid: {seed: [1]}", method="finetune")
    work_on(SweepFolder(bucket), plan_trials(file)[0])
    assert ced.sweep(file, out=bucket.uri)["best_model"]


def test_status_takes_one_request_for_each_finished_trial(bucket, proxy, tmp_path):
    runs = [manifest({"seed": seed}) for seed in range(30)]
    write_listing(tmp_path, {run["identity"]: {"seed": seed} for seed, run in enumerate(runs)})
    bucket.write("sweep.json", (tmp_path / "sweep.json").read_bytes())
    for run in runs[:20]:
        result = write_run(tmp_path / "run", run, 1, 1) / "result.json"
        bucket.write(f"trials/{run['identity']}/upload/result.json", result.read_bytes())
    proxy.requests.clear()
    assert [trial["status"] for trial in ced.status(bucket.uri)["trials"]] == ["finished"] * 20 + [
        "queued"
    ] * 10
    assert len(proxy.requests) <= 20 + 7


def test_the_offline_run_of_a_stopped_trial_is_kept_until_a_later_one_replaces_it(bucket, fetch, sweep_file):
    (trial,) = plan_trials(sweep_file("grid: {seed: [1]}", method="finetune", **{"wandb.mode": "offline"}))
    for reports, tasks in [(2, [1]), (None, [1, 2, 3])]:
        work_on(SweepFolder(bucket), trial, reports)
        (file,) = fetch(bucket).glob("trials/*/*/wandb/offline-run-*/*.wandb")
        assert [
            row["task"] for row in offline_wandb_run(file.parents[2])["rows"] if "epoch" not in row
        ] == tasks


def test_a_damaged_checkpoint_or_result_is_set_aside_and_its_trial_runs_again(bucket, sweep_file):
    (trial,) = plan_trials(sweep_file("grid: {seed: [1]}", method="finetune"))
    work_on(folder := SweepFolder(bucket), trial, reports=2)
    for prefix, ending in [("checkpoints", ".zip"), ("trials", "result.json")]:
        (name,) = (name for name in bucket.sizes(prefix) if name.endswith(ending))
        bucket.write(name, bucket.read(name)[:99])
        assert bucket.location(name) in work_on(folder, trial)[0].damage[0]
        assert folder.outcome(trial.plan.identity)["status"] == "finished"
    assert list(bucket.sizes("damaged").values()).count(99) == 2


@pytest.mark.usefixtures("without_ray")
def test_a_race_pauses_its_trials_in_a_bucket_and_its_best_can_be_rerun(bucket, sweep_file, tmp_path):
    lines = ("scheduler: asha", "asha: {first_task: 1}", "grid: {train.learning_rate: [0.01, 1e-7]}")
    summary = ced.sweep(sweep_file(*lines, method="sharpseq"), out=bucket.location())
    assert [trial["status"] for trial in summary["trials"]] == ["finished", "stopped"]
    assert b"train.learning_rate: 0.01" in bucket.read("best.yaml")
    (trial,) = ced.sweep(bucket.location(), top=1, out=tmp_path / "out", dry_run=True)["trials"]
    assert trial["values"] == {"train.learning_rate": 0.01, "seed": 1}
