"""Two gloo processes on loopback, against one process with both of their batches."""

import contextlib
import copy
import os
import subprocess
import sys

import pytest
import spillway.torch as st
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from models import assert_same_state, backward, batch_at, mlp, sparse_mlp
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

SCHEDULES = {
    "GMP": lambda *both: st.GMP(*both, 0.7, end=8, every=2, force=True),
    "SET": lambda *both: st.SET(*both, 0.7, every=3, block=(3, 5), force=True),
    "RigL": lambda *both: st.RigL(*both, 0.7, every=2, force=True),
}


def train(name, ranks, rank=0):
    """With two micro-batches to a rank's step, and a fresh start from a checkpoint half way."""
    saved, hooked = None, []

    def counting_hook(state, bucket):
        hooked.append(step)
        return allreduce_hook(state, bucket)

    for steps in range(5), range(5, 10):
        model = mlp(seed=rank + steps.start)
        if ranks > 1:
            model = DistributedDataParallel(model)
            model.register_comm_hook(None, counting_hook)
        optimizer = torch.optim.AdamW(model.parameters(), 0.02)
        schedule = SCHEDULES[name](model, optimizer)
        if saved:
            st.load_state_dict(model, saved[0])
            optimizer.load_state_dict(saved[1])
            schedule.load_state_dict(saved[2])
        for step in steps:
            x, target = (each.chunk(ranks)[rank].chunk(ranks) for each in batch_at(step))
            for part in range(ranks):
                with model.no_sync() if part < ranks - 1 else contextlib.nullcontext():
                    backward(model, x[part], target[part], 1 / ranks)
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
        saved = copy.deepcopy([each.state_dict() for each in (model, optimizer, schedule)])
    assert ranks == 1 or set(hooked) == set(range(10))
    return {key.removeprefix("module."): tensor for key, tensor in saved[0].items()}


def error_of(call):
    with pytest.raises(RuntimeError) as raised:
        call()
    return str(raised.value)


def through_distributed_checkpoint(folder):
    """Under FSDP2, into a model with another pattern. Returns the outputs of both, after one more step."""
    mesh, trained = init_device_mesh("cpu", (2,)), []

    def step(model, optimizer):
        optimizer.zero_grad()
        backward(model, *batch_at(dist.get_rank()))
        optimizer.step()

    for seed in range(2):
        model = fully_shard(sparse_mlp(seed=seed), mesh=mesh)
        optimizer = torch.optim.Adam(model.parameters(), 0.1)
        step(model, optimizer)
        weights, moments = get_state_dict(model, optimizer)
        (dcp.load if trained else dcp.save)({"weights": weights, "moments": moments}, checkpoint_id=folder)
        set_state_dict(model, optimizer, model_state_dict=weights, optim_state_dict=moments)
        step(model, optimizer)
        trained.append(model(batch_at(9)[0]).detach())
    return trained


def run_rank(rank, folder):
    dist.init_process_group("gloo", f"file://{folder}/rendezvous", rank=rank, world_size=2)
    results = {name: train(name, 2, rank) for name in SCHEDULES}
    x = batch_at(0)[0]

    static = DistributedDataParallel(mlp(), static_graph=True)
    optimizer = torch.optim.SGD(static.parameters(), 0.1)
    schedule = SCHEDULES["GMP"](static, optimizer)
    for step in range(6):
        backward(static, *batch_at(2 * step + rank))
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    results["static"] = static.state_dict()

    model = sparse_mlp(seed=rank)
    model(x)
    results["broadcast"] = DistributedDataParallel(model)(x).detach()

    unsynced = DistributedDataParallel(sparse_mlp(seed=rank), init_sync=False, broadcast_buffers=False)
    results["unsynced"] = error_of(lambda: unsynced(x))

    schedule = st.SET(model, torch.optim.SGD(model.parameters(), 0.1))
    model.load_state_dict(sparse_mlp(seed=rank).state_dict())
    results["loaded"] = error_of(schedule.step)

    inner = mlp()
    wrapper, optimizer = DistributedDataParallel(inner), torch.optim.SGD(inner.parameters(), 0.1)
    schedule = SCHEDULES["GMP"](inner, optimizer)
    for step in range(6):
        backward(wrapper, *batch_at(2 * step + rank))
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    results["inner"] = inner.state_dict()

    results["sharded"] = through_distributed_checkpoint(f"{folder}/checkpoint")
    torch.save(results, f"{folder}/{rank}.pt")
    dist.destroy_process_group()


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    processes = [subprocess.Popen([sys.executable, __file__, str(rank), folder], env=environment) for rank in range(2)]
    try:
        assert [process.wait(timeout=300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


@pytest.mark.parametrize("name", SCHEDULES)
def test_two_ranks_match_one_through_regrowth_accumulation_and_resuming(ranks, name):
    assert_same_state(ranks[0][name], ranks[1][name])
    assert_same_state(ranks[0][name], train(name, 1), 1e-5)


def test_a_static_graph_goes_on_averaging_after_a_change(ranks):
    assert_same_state(ranks[0]["static"], ranks[1]["static"])


def test_a_schedule_finds_the_ddp_around_its_model(ranks):
    assert_same_state(ranks[0]["inner"], ranks[1]["inner"])


def test_a_sharded_model_resumes_from_a_distributed_checkpoint(ranks):
    for results in ranks:
        assert torch.equal(*results["sharded"])


def test_a_layer_that_has_run_follows_ddps_broadcast(ranks):
    for results in ranks:
        torch.testing.assert_close(results["broadcast"], sparse_mlp(seed=0)(batch_at(0)[0]))


@pytest.mark.parametrize("cause", ["unsynced", "loaded"])
def test_patterns_that_differ_are_an_error_on_every_rank(ranks, cause):
    assert all("different patterns" in results[cause] for results in ranks)


if __name__ == "__main__":
    run_rank(int(sys.argv[1]), sys.argv[2])
