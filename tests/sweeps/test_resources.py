from itertools import chain, repeat

import pytest
import ray
import yaml

import ced
from ced.sweeps.cluster import nodes
from ced.sweeps.cluster.resources import Request, per_trial
from ced.sweeps.spec import Resources
from tests.support import ROOT

CPUS, GPUS = {"CPU": 8}, {"CPU": 8, "GPU": 2}


@pytest.mark.parametrize(
    ("asked", "device", "node", "given"),
    [
        ({}, "auto", GPUS, (1, 1, 1)),
        ({}, "auto", CPUS, (1, 0, 1)),
        ({}, "cpu", GPUS, (1, 0, 1)),
        ({}, "cuda", CPUS, (1, 1, 1)),
        ({"gpu": "1/4"}, "auto", GPUS, (1, 0.25, 1)),
        ({"gpu": "2"}, "auto", GPUS, (2, 2, 2)),
        ({"ranks": 2, "cpu": 6}, "auto", GPUS, (6, 2, 2)),
        ({"ranks": 2}, "auto", CPUS, (2, 0, 2)),
    ],
)
def test_what_a_trial_takes(asked, device, node, given):
    assert per_trial(Resources.validate(asked), device, [CPUS, node]) == Request(*given)


@pytest.mark.parametrize(
    ("request_", "slots"),
    [((1, 0, 1), 24), ((1, 1, 1), 4), ((1, 0.4, 1), 8), ((1, 0.1, 1), 16), ((3, 3, 3), 0)],
)
def test_a_trial_stays_on_one_node_and_a_share_on_one_gpu(request_, slots):
    assert Request(*request_).slots([CPUS, GPUS, GPUS]) == slots


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["resources.cpu=10000"], "needs 10000 CPU and 0 GPU on one node, but this machine has"),
        (["resources.gpu=0", "train.device=cuda"], "Change one"),
        (["resources.gpu=1.5"], "resources.gpu cannot be '1.5'"),
        (["resources.gpu=0.5", "resources.ranks=2"], "each takes a whole one"),
    ],
)
def test_an_impossible_request_is_refused_before_any_work(sweep_file, tmp_path, overrides, message):
    with pytest.raises(ced.UserError, match=message):
        ced.sweep(sweep_file("grid: {seed: [1]}"), overrides, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.fixture
def cluster(monkeypatch, tmp_path):
    """Stand in for a head with this cluster file, which sees these lists of nodes in turn."""

    def install(file, *sightings):
        (tmp_path / "ray_bootstrap_config.yaml").write_text(yaml.safe_dump(file))
        monkeypatch.setenv("HOME", str(tmp_path))
        seen = chain(sightings, repeat(sightings[-1]))
        monkeypatch.setattr(ray, "nodes", lambda: [{"Alive": True, "Resources": n} for n in next(seen)])

    return install


def fitted(resources):
    request = nodes.fit_to_nodes(resources, "auto", may_grow=True)
    return request, nodes.slot_counter(request, may_grow=True)()


LAB = {"provider": {"type": "local", "worker_ips": ["worker"]}}


def test_a_labs_hosts_are_awaited_only_while_they_could_matter(cluster):
    cluster(LAB, [CPUS], [CPUS, GPUS])
    assert fitted(Resources()) == (Request(1, 1, 1), 2)
    cluster(LAB, [CPUS])
    assert fitted(Resources(gpu=0)) == (Request(1, 0, 1), 8)
    cluster(LAB, [CPUS], [CPUS, GPUS])
    with pytest.raises(ced.UserError, match="the nodes have 8 CPU and 0 GPU, or 8 CPU and 2 GPU"):
        nodes.fit_to_nodes(Resources(gpu=4), "auto", may_grow=True)


@pytest.mark.parametrize(
    ("kind", "gpu", "slots"), [("M2", 0, 8), ("M3-Max", 0, 8), ("M60", 1, 1), ("H100", 1, 1)]
)
def test_a_macs_gpu_does_not_limit_its_trials(cluster, kind, gpu, slots):
    cluster({}, [{"CPU": 8, "GPU": 1, f"accelerator_type:{kind}": 1}])
    assert fitted(Resources()) == (Request(1, gpu, 1), slots)


def test_a_host_that_never_joins_is_given_up(cluster, monkeypatch):
    monkeypatch.setattr(nodes, "_SECONDS_FOR_HOSTS_TO_JOIN", -1)
    cluster(LAB, [CPUS])
    with pytest.raises(ced.UserError, match="a trial needs 1 CPU and 1 GPU"):
        nodes.fit_to_nodes(Resources(gpu=1), "auto", may_grow=True)


def test_a_clouds_gpus_count_before_any_is_started(cluster):
    cloud = yaml.safe_load((ROOT / "launch" / "cloud.yaml").read_text())
    cluster(cloud, [{}], [{}])
    request, slots = fitted(Resources())
    assert (request.gpu, slots >= cloud["max_workers"]) == (1, True)
    with pytest.raises(ced.UserError, match="a trial needs 64 CPU and 64 GPU"):
        nodes.fit_to_nodes(Resources(gpu=64), "auto", may_grow=True)
