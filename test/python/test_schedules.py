import copy
import math
from contextlib import nullcontext

import pytest
import spillway
import spillway.torch as st
import torch
from models import (
    SCHEDULES,
    assert_same_state,
    backward,
    batch_at,
    mask_of,
    mlp,
    patterns_of,
    pruned_linear,
    snapshot,
    sparse_layers,
    sparse_mlp,
    start,
    train,
)
from spillway.torch import _passes
from torch import nn
from torch.testing import assert_close


@pytest.mark.parametrize("options", [{}, {"block": (4, 4)}, {"distribution": "erk"}])
@pytest.mark.parametrize("name", SCHEDULES)
def test_a_model_learns_as_its_patterns_change(name, options):
    model, optimizer, schedule = start(name, **options)
    first = mask_of(model[2])
    losses = train(model, optimizer, schedule, range(80))
    assert sum(losses[-5:]) < 0.8 * sum(losses[:5])
    assert not torch.equal(mask_of(model[2]), first)
    assert sum(layer.entries for layer in sparse_layers(model)) / 1144 == pytest.approx(0.3, abs=0.03)
    assert {id(each) for each in optimizer.param_groups[0]["params"]} == {id(each) for each in model.parameters()}


def test_gmp_follows_its_cubic():
    model, optimizer, schedule = start("GMP")
    for step in range(1, 12):
        train(model, optimizer, schedule, [step])
        done = min((step - 1) // 2, 4) / 4
        assert model[2].sparsity == pytest.approx(0.7 * (1 - (1 - done) ** 3), abs=1 / 640)


@pytest.mark.parametrize(
    "make", [lambda p: torch.optim.AdamW(p, 0.02, fused=True), lambda p: torch.optim.SGD(p, 0.1, 0.9)]
)
@pytest.mark.parametrize("name", SCHEDULES)
def test_the_optimizers_state_follows_as_in_a_masked_dense_model(name, make):
    model, masked = mlp(), mlp()
    optimizer, reference = make(model.parameters()), make(masked.parameters())
    schedule = None
    for step in range(12):
        if step == 2:
            schedule = SCHEDULES[name](model, optimizer)
        pairs = [(mask_of(ours), theirs.weight) for ours, theirs in zip(sparse_layers(model), masked[::2])]
        for mask, weight in pairs:
            weight.data *= mask
            for state in reference.state[weight].values():
                state *= mask if state.dim() else 1
        assert_close(backward(model, *batch_at(step)), backward(masked, *batch_at(step)))
        for mask, weight in pairs:
            weight.grad *= mask
        for each in optimizer, reference:
            each.step()
            each.zero_grad()
        if schedule:
            schedule.step()


@pytest.mark.parametrize("name", SCHEDULES)
def test_resuming_at_any_step_gives_the_same_bits(name):
    whole = start(name)
    train(*whole, range(10))
    for stop in 2, 3, 5:
        first, second = start(name), start(name, seed=1)
        train(*first, range(stop))
        saved = copy.deepcopy([each.state_dict() for each in first])
        second[2].load_state_dict(saved[2])
        st.load_state_dict(second[0], saved[0])
        second[1].load_state_dict(saved[1])
        train(*second, range(stop, 10))
        assert_same_state(second[0].state_dict(), whole[0].state_dict())


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: torch.compile(model, backend="aot_eager")])
def test_rigl_grows_the_largest_gradients_of_all_the_micro_batches(wrap):
    model = sparse_mlp()
    dense, before = st.densify(copy.deepcopy(model)), mask_of(model[0])
    run = wrap(model)
    backward(run, *batch_at(9))
    schedule = st.RigL(run, torch.optim.SGD(model.parameters(), 0), every=1, fraction=0.2)
    for each in run, dense:
        for step in range(3):
            backward(each, *batch_at(step))
    assert schedule.step()
    count = round(0.2 * model[0].entries)
    largest = dense[0].weight.grad.abs().masked_fill(before, 0).flatten().topk(count).indices
    after = mask_of(model[0])
    assert (after & ~before).flatten().nonzero().flatten().tolist() == sorted(largest.tolist())
    assert dense[0].weight[before & ~after].abs().max() <= dense[0].weight[before & after].abs().min()


def test_rigl_never_holds_the_whole_dense_gradient_and_reaches_every_layer():
    model = nn.Sequential(*[nn.Linear(12, 12) for _ in range(9)], nn.Linear(12, 6))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    schedule = st.RigL(model, optimizer, 0.75, every=2, force=True)
    before, held = [mask_of(layer) for layer in model], []
    for step in range(8):
        backward(model, *batch_at(step))
        held.append(sum(gradient.numel() for gradient in schedule._gradients.values()))
        schedule.step()
    assert 0 < max(held) <= sum(layer.entries for layer in model)
    assert not any(torch.equal(mask_of(layer), mask) for layer, mask in zip(model, before))


def test_rigl_changes_nothing_on_a_step_that_overflowed():
    model = sparse_mlp()
    schedule, before = st.RigL(model, torch.optim.SGD(model.parameters(), 0), every=1), snapshot(model)
    backward(model, *batch_at(0), share=math.inf)
    schedule.step()
    assert_same_state(model.state_dict(), before)


def test_set_on_a_layer_too_large_to_be_dense():
    size = 200_000
    diagonal = torch.arange(size + 1)
    model = nn.Sequential(st.SparseLinear(diagonal, diagonal[:-1], torch.rand(size) + 1, size))
    assert st.SET(model, torch.optim.SGD(model.parameters(), 0), every=1).step()
    assert (model[0].entries, model[0].values.count_nonzero()) == (size, 0.7 * size)
    assert model(torch.ones(size)).count_nonzero() == 0.7 * size


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_layer_that_is_not_being_trained_does_not_change(name):
    model, optimizer, schedule = start(name)
    train(model, optimizer, schedule, range(2))
    before = snapshot(model[2].requires_grad_(False))
    train(model, optimizer, schedule, range(2, 12))
    assert_same_state(model[2].state_dict(), before)
    mask = mask_of(model[2].requires_grad_())
    train(model, optimizer, schedule, range(12, 18))
    assert model[2].sparsity == pytest.approx(0.7) and not torch.equal(mask_of(model[2]), mask)


@pytest.mark.parametrize("sparsity", [0.3, 0.6, 0.8, 0.95])
@pytest.mark.parametrize("sizes", [(256, 256, 1536, 1536, 256), (16, 512, 512, 10), (300, 300, 300)])
def test_erk_reaches_the_overall_sparsity_though_some_layers_stay_dense(sizes, sparsity):
    model = nn.Sequential(*map(nn.Linear, sizes, sizes[1:]))
    st.SET(model, torch.optim.SGD(model.parameters(), 0.1), sparsity, distribution="erk")
    # Under that much, the small layers alone would take most of the entries.
    counted = [layer for layer in model if sparsity < 0.9 or min(layer.weight.shape) >= 256]
    kept = sum(layer.weight.count_nonzero() for layer in counted) / sum(layer.weight.numel() for layer in counted)
    assert kept.item() == pytest.approx(1 - sparsity, abs=1e-4)


def copying():
    return torch.autograd.graph.saved_tensors_hooks(torch.clone, torch.clone)


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: torch.compile(model, backend="aot_eager")])
def test_rigl_finds_its_layers_under_a_hook_that_copies(wrap, monkeypatch):
    def grown(run, context):
        schedule = st.RigL(run, torch.optim.SGD(run.parameters(), 0), every=1)
        with context:
            loss = run(batch_at(0)[0]).sum()
        with monkeypatch.context() as patch:
            patch.setattr(_passes, "pattern_of", lambda *_: pytest.fail("the backward pass planned again"))
            loss.backward()
        schedule.step()
        return patterns_of(run)

    assert grown(wrap(sparse_mlp()), copying()) == grown(sparse_mlp(), nullcontext()) != patterns_of(sparse_mlp())


def test_rigl_tells_layers_with_one_pattern_apart_or_says_that_it_can_not():
    def gradients(wrap, context):
        torch.manual_seed(0)
        layer = st.SparseLinear.from_dense(pruned_linear(12, 12))
        model = wrap(nn.Sequential(layer, copy.deepcopy(layer)))
        schedule = st.RigL(model, torch.optim.SGD(model.parameters(), 0), every=1)
        with context:
            model(batch_at(0)[0]).sum().backward()
        return schedule._gradients

    assert_close(gradients(nn.Module.eval, copying()), gradients(nn.Module.eval, nullcontext()))
    with pytest.raises(spillway.Error, match="can't tell 0 from a layer with the same pattern"):
        gradients(lambda model: torch.compile(model, backend="aot_eager"), copying())


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_schedule_ignores_the_default_device(name):
    found = []
    for device in "cpu", "meta":
        model, batches = mlp(), [batch_at(step) for step in range(4)]
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        with torch.device(device):
            schedule = SCHEDULES[name](model, optimizer, block=(2, 2))
            for batch in batches:
                backward(model, *batch)
                optimizer.step()
                schedule.step()
            found.append(st.state_dict(model))
    assert_same_state(*found)


@pytest.mark.parametrize(
    ("make", "change", "message"),
    [
        (mlp, lambda model: st.sparsify(model, 0.7, force=True), "made before 0 was swapped"),
        (mlp, lambda model: st.load_state_dict(model, sparse_mlp().state_dict()), "made before 0 was swapped"),
        (sparse_mlp, st.densify, "made before 0 was swapped"),
        (sparse_mlp, lambda model: st.sparsify(model, 0.9), "another pattern of the sparse layer 0"),
        (mlp, lambda model: (st.sparsify(model, 0.7, force=True), st.densify(model)), "made before 0 was swapped"),
    ],
)
def test_an_optimizer_that_was_left_behind_is_an_error(make, change, message):
    model = make()
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    backward(model, *batch_at(0))
    optimizer.step()
    change(model)
    optimizer.zero_grad()
    backward(model, *batch_at(0))
    with pytest.raises(spillway.Error, match=message):
        optimizer.step()
    torch.optim.Adam(model.parameters()).step()


@pytest.mark.parametrize("make", [mlp, lambda: sparse_mlp(0.5)])
def test_an_optimizers_state_from_another_pattern_is_an_error(make):
    models = sparse_mlp(), make()
    first, second = (torch.optim.Adam(model.parameters(), fused=True) for model in models)
    for model in models:
        backward(model, *batch_at(0))
    first.step()
    second.load_state_dict(first.state_dict())
    with pytest.raises(spillway.Error, match="state is for another pattern"):
        second.step()


def test_an_optimizer_that_has_weight_and_values_is_an_error():
    model = sparse_mlp()
    with pytest.raises(spillway.Error, match="layer 0 is in this optimizer twice"):
        torch.optim.SGD([model[0].weight, *model.parameters()], 0.1).step()


def test_a_copy_of_a_whole_run_goes_on_as_it_does():
    first = start("RigL")
    train(*first, range(2))
    second = copy.deepcopy(first)
    for each in first, second:
        train(*each, range(2, 8))
    assert_same_state(second[0].state_dict(), first[0].state_dict())


def test_a_schedule_whose_layers_are_gone_is_an_error():
    model, _, schedule = start("SET")
    st.densify(model)
    with pytest.raises(spillway.Error, match="0 was frozen or swapped"):
        for _ in range(3):
            schedule.step()


def test_mistakes():
    model = mlp()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with pytest.raises(ValueError, match="no layer to train sparse. 0: it is too small"):
        st.SET(model, optimizer, 0.9)
    with pytest.raises(ValueError, match="does not train it"):
        st.SET(model, torch.optim.SGD(mlp().parameters(), 0.1), 0.9, force=True)
    with pytest.raises(ValueError, match="begin < end"):
        st.GMP(model, optimizer, 0.9, begin=5, end=5, force=True)
    with pytest.raises(TypeError, match="LBFGS"):
        st.RigL(model, torch.optim.LBFGS(model.parameters()), 0.9, force=True)
    assert not sparse_layers(model)
    with pytest.raises(ValueError, match="not the state of a RigL"):
        start("RigL")[2].load_state_dict(start("SET")[2].state_dict())


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_layer_that_starts_at_zero_still_learns(name):
    model = mlp()
    nn.init.zeros_(model[4].weight)
    optimizer = torch.optim.AdamW(model.parameters(), 0.02)
    train(model, optimizer, SCHEDULES[name](model, optimizer), range(2))
    assert model[4].weight.all()


def test_a_state_that_was_assigned_keeps_its_own_indices():
    model, state = sparse_mlp(), snapshot(sparse_mlp(seed=1))
    model.load_state_dict(state, assign=True)
    st.SET(model, torch.optim.SGD(model.parameters(), 0), every=1).step()
    assert_same_state(state, sparse_mlp(seed=1).state_dict())


def test_rigl_warns_of_a_layer_that_had_no_gradient():
    model = sparse_mlp()
    with pytest.warns(UserWarning, match="no gradient for 0"):
        st.RigL(model, torch.optim.SGD(model.parameters(), 0), every=1).step()
