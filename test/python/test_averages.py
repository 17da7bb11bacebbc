"""Averages and snapshots of a model are right, or an error, whatever happens to its pattern."""

import copy
import io
import pickle

import pytest
import spillway
import spillway.torch as st
import torch
from models import backward, batch_at, mlp, sparse_mlp, start, train
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters
from torch.optim.swa_utils import AveragedModel
from torch.testing import assert_close

X = batch_at(0)[0]


def refused():
    return pytest.raises(spillway.Error, match="sparse layer 0 had its `values` mixed with, or copied from")


def by_pytorch(average, model):
    average.update_parameters(model)


def by_state_dicts(average, model):
    for ours, theirs in zip(average.state_dict().values(), model.state_dict().values()):
        ours.lerp_(theirs, 0.1)


@pytest.mark.parametrize(("make", "blend"), [(AveragedModel, by_pytorch), (copy.deepcopy, by_state_dicts)])
def test_an_average_of_weights_is_right_across_changes_of_pattern(make, blend):
    model, optimizer, schedule = start("SET")
    average, twin = make(model), make(st.densify(copy.deepcopy(model)))
    for step in range(7):
        train(model, optimizer, schedule, [step])
        blend(average, model)
        blend(twin, st.densify(copy.deepcopy(model)))
        assert_close(average(X), twin(X))


def each(blend):
    return lambda shadows, parameters: [blend(*pair) for pair in zip(shadows, parameters)]


def assigned(shadow, parameter):
    shadow.data = 0.9 * shadow.data + 0.1 * parameter.data


def augmented(shadow, parameter):
    shadow -= 0.1 * (shadow - parameter)


def by_slice(shadow, parameter):
    shadow[:] = 0.9 * shadow + 0.1 * parameter


SHADOWS = {
    "clone": lambda model: [each.clone().detach() for each in model.parameters()],
    "data": lambda model: [copy.deepcopy(each.data) for each in model.parameters()],
    "to": lambda model: [each.detach().to("cpu", copy=True) for each in model.parameters()],
    "empty": lambda model: [torch.empty(each.shape).copy_(each.detach()) for each in model.parameters()],
    "Parameter": lambda model: [nn.Parameter(torch.clone(each), False) for each in model.parameters()],
    "model": lambda model: list(copy.deepcopy(model).parameters()),
}
BLENDS = {
    "sub_": each(lambda shadow, parameter: shadow.sub_(0.1 * (shadow - parameter))),
    "add_": each(lambda shadow, parameter: shadow.data.mul_(0.9).add_(parameter.data, alpha=0.1)),
    "copy_": each(lambda shadow, parameter: shadow.copy_(0.9 * shadow + 0.1 * parameter.cpu().float())),
    "out": each(lambda shadow, parameter: torch.lerp(shadow, end=parameter, weight=0.1, out=shadow)),
    "data": each(assigned),
    "[:]": each(by_slice),
    "addcmul": each(lambda shadow, parameter: shadow.mul_(0.9).addcmul_(parameter.nan_to_num(), torch.tensor(0.1))),
    "-=": each(augmented),
    "foreach": lambda shadows, parameters: torch._foreach_lerp_(shadows, parameters, 0.1),
}


@pytest.mark.parametrize("blend", BLENDS)
@pytest.mark.parametrize("make", SHADOWS)
def test_an_average_of_parameters_is_right_until_the_pattern_changes_and_then_an_error(make, blend):
    model, optimizer, schedule = start("SET")
    shadows, expected = SHADOWS[make](model), model[0].values.detach().numpy().copy()
    for step in range(2):
        train(model, optimizer, schedule, [step])
        with torch.no_grad():
            BLENDS[blend](shadows, list(model.parameters()))
        expected = 0.9 * expected + 0.1 * model[0].values.detach().numpy()
    assert_close(shadows[0].detach().numpy(), expected)
    train(model, optimizer, schedule, [2])
    with torch.no_grad(), refused():
        BLENDS[blend](shadows, list(model.parameters()))


def into_parameters(snapshot, model):
    for saved, parameter in zip(snapshot, model.parameters()):
        parameter.data.copy_(saved.to(parameter.device).data)


def as_data(snapshot, model):
    for saved, parameter in zip(snapshot, model.parameters()):
        parameter.data = saved.detach()


def through_a_vector(snapshot, model):
    vector_to_parameters(parameters_to_vector(snapshot).detach() * 1, model.parameters())


@pytest.mark.parametrize("restore", [into_parameters, as_data, through_a_vector])
@pytest.mark.parametrize(
    "use",
    [
        lambda model: model(X),
        nn.Module.state_dict,
        st.state_dict,
        st.freeze,
        pickle.dumps,
        lambda model: st.sparsify(model, 0.8),
    ],
)
def test_a_snapshot_of_parameters_restores_only_its_own_pattern(restore, use):
    model, optimizer, schedule = start("SET")
    snapshot, state, expected = SHADOWS["clone"](model), copy.deepcopy(model.state_dict()), model(X)
    train(model, optimizer, schedule, range(2))
    restore(copy.deepcopy(snapshot), model)
    assert_close(model(X), expected)
    train(model, optimizer, schedule, [2])
    restore(snapshot, model)
    with refused():
        use(model)
    st.load_state_dict(model, state)
    assert_close(model(X), expected)


def test_a_compiled_model_refuses_such_a_snapshot_too():
    model = sparse_mlp()
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    compiled(X)
    into_parameters(SHADOWS["clone"](sparse_mlp(seed=1)), model)
    with refused():
        compiled(X)


@pytest.mark.parametrize(
    "mix",
    [
        lambda both: sum(both) / 2,
        lambda both: torch.stack(both).mean(0),
        lambda both: torch.tensordot(torch.tensor([0.5, 0.5]), torch.stack(both), 1),
    ],
)
def test_a_soup_of_parameters_needs_one_pattern(mix):
    def soup(first, second):
        into_parameters([mix(both) for both in zip(first.parameters(), second.parameters())], first)
        return first

    assert_close(soup(sparse_mlp(), sparse_mlp())(X), sparse_mlp()(X))
    with refused():
        soup(sparse_mlp(), sparse_mlp(seed=1))


def test_values_of_different_patterns_may_be_compared():
    first, second = sparse_mlp()[0].values, sparse_mlp(seed=1)[0].values
    assert (first - second).div_(2).abs().max() > 0 and not torch.equal(first, second)
    assert torch.cat([first, second]).abs().median() > 0


def test_a_penalty_or_a_checkpoint_that_has_values_of_another_pattern_is_an_error():
    model, other = sparse_mlp(), sparse_mlp(seed=1)[0].values.detach().clone()
    with refused():
        (model[0].values - other).square().sum().backward()
    with refused():
        st.load_state_dict(model, st.state_dict(model) | {"0.values": other})


def test_values_of_another_pattern_can_be_drawn_anew():
    model = sparse_mlp()
    into_parameters(SHADOWS["clone"](sparse_mlp(seed=1)), model)
    for parameter in model.parameters():
        nn.init.normal_(parameter)
    assert model(X).isfinite().all()


@pytest.mark.parametrize("foreach", [False, True])
def test_an_optimizers_step_compiles(foreach):
    models = sparse_mlp(), sparse_mlp()
    for model, wrap in zip(models, (lambda step: step, torch.compile(backend="aot_eager"))):
        optimizer = torch.optim.Adam(model.parameters(), foreach=foreach)
        backward(model, *batch_at(0))
        wrap(lambda optimizer=optimizer: optimizer.step())()
    assert_close(models[1](X), models[0](X))


def test_a_parameter_can_be_made_anew_from_its_type_and_swapped_in_a_cast():
    model = sparse_mlp()
    old, expected = model[0].values, model(X).detach()
    model[0].values = type(old)(old.detach().clone(), requires_grad=True, **vars(old))
    torch.__future__.set_swap_module_params_on_conversion(True)
    try:
        model.double().float()
    finally:
        torch.__future__.set_swap_module_params_on_conversion(False)
    assert_close(model(X), expected)


@pytest.mark.parametrize("order", [1, -1])
def test_a_target_network_may_take_the_parameters_and_buffers_whole(order):
    model, optimizer, schedule = start("SET")
    target = copy.deepcopy(model)
    for step in range(12):
        train(model, optimizer, schedule, [step])
        with torch.no_grad():
            if step % 4 == 3:
                for ours, theirs in zip(*([*each.parameters(), *each.buffers()][::order] for each in (target, model))):
                    ours.copy_(theirs)
                expected = model(X)
            if step >= 3:
                assert_close(target(X), expected)


def test_an_average_is_not_hidden_by_copying_the_buffers_first():
    model, other = sparse_mlp(), sparse_mlp(seed=1)
    for ours, theirs in zip(model.buffers(), other.buffers()):
        ours.copy_(theirs)
    with torch.no_grad(), refused():
        BLENDS["add_"](model.parameters(), other.parameters())


def test_an_optimizer_with_weight_decay_goes_on_after_a_load_of_another_pattern():
    model = sparse_mlp()
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9, weight_decay=0.1)
    for seed in 1, 2:
        model.load_state_dict(sparse_mlp(seed=seed).state_dict())
        optimizer.zero_grad(set_to_none=False)
        backward(model, *batch_at(0))
        with torch.no_grad():
            model[0].values.grad.add_(model[0].values, alpha=0.1)
        optimizer.step()
    assert model(X).isfinite().all()


def test_values_are_saved_and_shown_as_ordinary_tensors():
    values, file = sparse_mlp()[0].values, io.BytesIO()
    torch.save([values, values.detach().clone()], file)
    file.seek(0)
    assert [type(each) for each in torch.load(file, weights_only=True)] == [nn.Parameter, torch.Tensor]
    assert repr(values).startswith("Parameter containing:\ntensor([")
    assert isinstance(values, nn.Parameter) and not isinstance(values.detach(), nn.Parameter)


def test_an_input_of_another_subclass_keeps_its_class():
    class Tagged(torch.Tensor):
        pass

    assert type(sparse_mlp()(X.as_subclass(Tagged))) is type(mlp()(X.as_subclass(Tagged))) is Tagged
