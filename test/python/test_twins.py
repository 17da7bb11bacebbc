"""Ordinary operations give the same on a sparse model as on its dense twin, or else an error of ours."""

import copy
import io
import pickle
import warnings

import pytest
import safetensors.torch
import spillway
import spillway.torch as st
import torch
import torch.distributed.checkpoint as dcp
from models import mlp, sparse_mlp
from torch import nn
from torch.nn.utils import parametrizations, prune
from torch.optim import swa_utils
from torch.testing import assert_close

X = torch.randn(5, 12, generator=torch.Generator().manual_seed(0))
OPERATIONS = {}
TRAINS = {"frozen"}
ALWAYS = {"frozen", "trainable"}


def operation(refused=()):
    """It is given a model, and returns what to compare. The kinds of model in `refused` must raise, and no others."""

    def add(function):
        OPERATIONS[function.__name__] = function, refused
        return function

    return add


def changes(refused=(), **functions):
    """Each changes the first layer, and the model's output is compared."""
    for name, change in functions.items():

        def run(model, change=change):
            with torch.no_grad():
                change(model[0])
            return model(X)

        OPERATIONS[name] = run, refused


def gives(refused=(), **functions):
    OPERATIONS.update({name: (function, refused) for name, function in functions.items()})


def noise(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(1))


def swap_and_back(layer, old):
    layer.weight.mul_(2)
    layer.weight.data = noise(32, 12)
    layer.weight.data = old


def add_to_weight(layer):
    layer.weight += 1


def add_to_data(layer):
    layer.weight.data += noise(32, 12)


changes(
    zero_a_slice=lambda layer: layer.weight[:10].zero_(),
    copy_to_detached=lambda layer: layer.weight.detach().copy_(noise(32, 12)),
    scale_data=lambda layer: layer.weight.data.mul_(2),
    set_item=lambda layer: layer.weight.__setitem__((0, 1), 3),
    set_data=lambda layer: setattr(layer.weight, "data", noise(32, 12)),
    write_to_a_view_of_a_view=lambda layer: layer.weight.T[2:5].view(3, 4, 8)[1].fill_(1),
    write_to_chunks=lambda layer: [part.mul_(index) for index, part in enumerate(layer.weight.chunk(4))],
    write_flat=lambda layer: layer.weight.view(-1)[::7].add_(1),
    write_as_out=lambda layer: torch.neg(noise(32, 12), out=layer.weight),
    foreach=lambda layer: torch._foreach_mul_([layer.weight, layer.bias], 3),
    init_constant=lambda layer: nn.init.constant_(layer.weight, 0.5),
    init_random=lambda layer: nn.init.xavier_uniform_(layer.weight),
    init_orthogonal=lambda layer: nn.init.orthogonal_(layer.weight),
    masked_fill=lambda layer: layer.weight.masked_fill_(layer.weight.abs() < 0.25, 0),
    write_to_state=lambda layer: layer.state_dict()["weight"].lerp_(noise(32, 12), 0.5),
    apply_a_function=lambda layer: layer.weight.data.apply_(abs),
    swap_data_and_back=lambda layer: swap_and_back(layer, layer.weight.data),
    swap_detached_and_back=lambda layer: swap_and_back(layer, layer.weight.detach()),
    swap_state_and_back=lambda layer: swap_and_back(layer, layer.state_dict()["weight"]),
    change_type=lambda layer: layer.type(torch.float64).type(torch.float32),
    write_to_a_clone=lambda layer: layer.weight.clone().zero_(),
    add_to_weight=add_to_weight,
    add_to_data=add_to_data,
)
changes(
    ALWAYS,
    replace_weight=lambda layer: setattr(layer, "weight", nn.Parameter(noise(32, 12))),
    prune_again=lambda layer: prune.l1_unstructured(layer, "weight", 0.9),
    weight_norm=parametrizations.weight_norm,
    old_weight_norm=nn.utils.weight_norm,
    old_spectral_norm=nn.utils.spectral_norm,
    data_of_another_type=lambda layer: setattr(layer.weight, "data", layer.weight.half()) or layer.float(),
)
gives(
    kinds=lambda model: [isinstance(model[0], nn.Linear), isinstance(model[0].weight, nn.Parameter)],
    identity=lambda model: [model[0].weight is model[0].weight],
    keys=lambda model: [list(model.state_dict()) == list(mlp().state_dict())],
    state=lambda model: dict(model.state_dict()),
    read_weight=lambda model: [model[0].weight.norm(), model[0].weight.T @ noise(32), model[0].weight[3].tolist()],
    to_numpy=lambda model: model[0].weight.detach().numpy(),
    keyword=lambda model: model[0](input=X),
    copied=lambda model: copy.deepcopy(model)(X),
    pickled=lambda model: pickle.loads(pickle.dumps(model))(X),
    in_float64=lambda model: model.double()(X.double()),
    on_meta=lambda model: model.to("meta")(X.to("meta")).shape,
    sparse_coo=lambda model: model(X.relu().to_sparse()),
    sparse_csr=lambda model: model(X.relu().to_sparse_csr()),
    nested=lambda model: model(torch.nested.nested_tensor([X[:2], X])).unbind(),
    jacobian=lambda model: torch.autograd.functional.jacobian(model, X, vectorize=True),
    hessian=lambda model: torch.autograd.functional.hessian(lambda x: model(x).sum(), X, vectorize=True),
    forward_jacobian=lambda model: torch.autograd.functional.jacobian(
        model, X, vectorize=True, strategy="forward-mode"
    ),
    vmap=lambda model: torch.vmap(model)(X),
    jacrev=lambda model: torch.func.jacrev(model)(X[0]),
    fx=lambda model: torch.fx.symbolic_trace(model)(X),
    compiled=lambda model: torch.compile(model, fullgraph=True, backend="aot_eager")(X),
    exported=lambda model: torch.export.export(model, (X,)).module()(X),
    exported_strictly=lambda model: torch.export.export(model, (X,), strict=True).module()(X),
)
gives(
    ALWAYS,
    functional_call=lambda model: torch.func.functional_call(model, {"0.weight": noise(32, 12)}, X),
    gradient_for_weight=lambda model: torch.autograd.grad(model(X).sum(), model[0].weight),
)


@operation()
def jagged(model):
    x = torch.nested.nested_tensor([X[:2], X], layout=torch.jagged, requires_grad=True)
    y = model(x)
    assert y.shape[1] == x.shape[1]
    return y.values(), torch.autograd.grad(y.values().sum(), x)[0].values()


@operation()
def vmap_over_a_backward_pass(model):
    y = model(x := X.clone().requires_grad_())
    return torch.vmap(lambda dy: torch.autograd.grad(y, x, dy, retain_graph=True))(noise(3, 5, 6))


@operation()
def on_another_default_device(model):
    x = X.clone().requires_grad_()
    with torch.device("meta"):
        model.load_state_dict(model.state_dict())
        return torch.autograd.grad(copy.deepcopy(model)(x).sum(), x), model[0].weight.sum()


@operation()
def autocast_around_an_exported_graph(model):
    graph = torch.export.export(model, (X,)).module()
    with torch.autocast("cpu"):
        y = graph(X)
    assert y.dtype == torch.bfloat16
    assert_close(y.float(), model(X), atol=0.02, rtol=0)


@operation()
def gradients_through_an_exported_graph(model):
    graph, x = torch.export.export(model, (X,)).module(), X.clone().requires_grad_()
    (vectorized,) = torch.autograd.grad(graph(x), x, noise(3, 5, 6), is_grads_batched=True)
    return torch.autograd.grad(graph(x).sum(), x), vectorized


@operation()
def forward_mode_through_an_exported_graph(model):
    graph = torch.export.export(model, (X,)).module()
    with torch.autograd.forward_ad.dual_level():
        y = graph(torch.autograd.forward_ad.make_dual(X, noise(5, 12)))
        return torch.autograd.forward_ad.unpack_dual(y).tangent


@operation()
def torch_func_over_an_exported_graph(model):
    graph = torch.export.export(model, (X,)).module()
    return torch.vmap(graph)(X[None]), torch.func.jacrev(graph)(X), torch.func.jacfwd(graph)(X)


@operation()
def load_into_a_dense_model(model):
    dense = mlp(seed=1)
    dense.load_state_dict(safetensors.torch.load(safetensors.torch.save(model.state_dict())))
    return dense(X)


@operation()
def load_a_dense_model(model):
    model.load_state_dict(mlp(seed=1).state_dict())
    return model(X)


@operation()
def load_onto_meta(model):
    torch.save(model.state_dict(), saved := io.BytesIO())
    model.to("meta").load_state_dict(torch.load(io.BytesIO(saved.getvalue())), assign=True)
    return model(X)


@operation()
def load_after_to_empty(model):
    state = copy.deepcopy(model.state_dict())
    model.to("meta").to_empty(device="cpu")
    for key, tensor in model.state_dict().items():
        tensor.copy_(state[key])
    return model(X)


@operation()
def train_a_dense_model_that_was_assigned_its_state(model):
    dense = mlp(seed=1)
    dense.load_state_dict(model.state_dict(), assign=True)
    dense.double()(X.double()).sum().backward()
    return [each.grad for each in dense.parameters()]


@operation()
def make_other_leaves_of_weight(model):
    weight = model[0].weight
    leaves = nn.Parameter(weight), nn.Parameter(weight.data[:8]), weight.detach().requires_grad_()
    sum(each.square().sum() for each in leaves).backward()
    return [each.grad for each in leaves], weight.grad, nn.Embedding.from_pretrained(weight).weight.requires_grad


@operation()
def lend_data(model):
    dense = mlp(seed=1)
    dense[0].weight.data = model[0].weight.data
    return dense(X)


@operation(TRAINS)
def hold_the_gradient(model):
    mask = model.requires_grad_()[0].weight != 0
    model(X).sum().backward()
    gradient = model[0].weight.grad
    model(X).sum().backward()
    gradient.mul_(3)
    return model[0].weight.grad * mask


@operation()
def missing_keys(model):
    return [model.load_state_dict({}, strict=False).missing_keys == list(mlp().state_dict())]


@operation()
def state_follows_the_model_until_a_cast(model):
    state = model.state_dict()
    model.load_state_dict(sparse_mlp(0.5, seed=1).state_dict())
    followed = state["0.weight"].clone()
    model.bfloat16()
    return followed, state["0.weight"]


@operation()
def load_in_place_by_distributed_checkpoint(model, folder):
    dcp.save(sparse_mlp(0.5, seed=1).state_dict(), checkpoint_id=folder)
    dcp.load(model.state_dict(), checkpoint_id=folder)
    return model(X)


@operation()
def write_in_inference_mode(model):
    with torch.inference_mode():
        model[0].weight[0].fill_(1)
        model.state_dict()["2.weight"].mul_(2)
    return torch.autograd.grad(model(x := X.clone().requires_grad_()).sum(), x)


@operation()
def stop_training_one_weight(model):
    model[0].weight.requires_grad = False
    model(X.clone().requires_grad_()).sum().backward()
    return model[0].weight.requires_grad, model[0].weight.grad


@operation(TRAINS)
def hook_on_weight(model):
    mask, seen = model[0].weight != 0, []
    model[0].weight.register_hook(lambda gradient: seen.append(gradient * mask) or 2 * gradient)
    model(X).sum().backward()
    return seen, model[0].weight.grad * mask


@operation(TRAINS)
def optimizer_that_is_given_weight(model):
    weight = model[0].weight.requires_grad_()
    optimizer, mask = torch.optim.Adam([weight], 0.1), weight != 0
    for _ in range(3):
        optimizer.zero_grad()
        model(X).square().sum().backward()
        weight.grad.mul_(mask)
        nn.utils.clip_grad_norm_(weight, 0.1)
        optimizer.step()
    return model(X)


for use_buffers in False, True:
    for name, options in {
        "ema": {"multi_avg_fn": swa_utils.get_ema_multi_avg_fn(0.9)},
        "swa": {"multi_avg_fn": swa_utils.get_swa_multi_avg_fn()},
        "default": {},
    }.items():

        def average_across_patterns(model, options=options | {"use_buffers": use_buffers}):
            average = swa_utils.AveragedModel(model, **options)
            for seed, sparsity in (0, 0.7), (0, 0.7), (1, 0.7), (2, 0.9):
                model.load_state_dict(sparse_mlp(sparsity, seed).state_dict())
                average = copy.deepcopy(average)
                average.update_parameters(model)
            return average(X)

        OPERATIONS[f"average_{name}_{use_buffers}"] = average_across_patterns, TRAINS


@pytest.mark.parametrize("kind", ["trainable", "frozen"])
@pytest.mark.parametrize("name", OPERATIONS)
def test_as_on_the_dense_twin(name, kind, tmp_path):
    function, refused = OPERATIONS[name]

    def run(model):
        torch.manual_seed(0)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return function(model, tmp_path) if "folder" in function.__code__.co_varnames else function(model)

    model = sparse_mlp()
    twin = st.densify(copy.deepcopy(model))
    if kind == "frozen":
        st.freeze(model)
    expected = twin(X)
    if kind in refused:
        with pytest.raises(spillway.Error, match="the sparse layer 0 .*spillway.torch.densify"):
            run(model)
        with torch.no_grad():
            assert_close(model(X), expected)
        run(twin)
    else:
        assert_close(run(model), run(twin))
