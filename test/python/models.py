"""Small models, and how the tests compare them."""

import spillway.torch as st
import torch
from torch import nn


def pruned_linear(inputs=24, outputs=16, density=0.3, bias=True):
    linear = nn.Linear(inputs, outputs, bias)
    with torch.no_grad():
        linear.weight *= torch.rand(outputs, inputs) < density
    return linear


def mlp(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(12, 32), nn.Tanh(), nn.Linear(32, 20), nn.Tanh(), nn.Linear(20, 6))


def sparse_mlp(sparsity=0.7, seed=0, **options):
    model = mlp(seed)
    st.sparsify(model, sparsity, force=True, **options)
    return model


def tiny_llama():
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=40, **sizes))


def sparse_layers(model):
    return [layer for layer in model.modules() if isinstance(layer, st.SparseLinear)]


def mask_of(layer):
    mask = torch.zeros(layer.out_features, layer.in_features, dtype=torch.bool)
    mask[torch.arange(len(mask)).repeat_interleave(layer.crow_indices.diff()), layer.col_indices] = True
    return mask


def patterns_of(model):
    return [mask_of(layer).tolist() for layer in sparse_layers(model)]


def batch_at(step, size=16):
    x = torch.randn(size, 12, generator=torch.Generator().manual_seed(step))
    return x, x[:, :6].sin() + x[:, 6:]


def backward(model, x, target, share=1):
    loss = nn.functional.mse_loss(model(x), target)
    (loss * share).backward()
    return loss


SCHEDULES = {
    "GMP": lambda *both, **options: st.GMP(*both, 0.7, begin=1, end=9, every=2, force=True, **options),
    "SET": lambda *both, **options: st.SET(*both, 0.7, every=3, end=20, force=True, **options),
    "RigL": lambda *both, **options: st.RigL(*both, 0.7, every=3, end=20, force=True, **options),
}


def train(model, optimizer, schedule, steps):
    losses = []
    for step in steps:
        optimizer.zero_grad()
        losses.append(backward(model, *batch_at(step)))
        optimizer.step()
        schedule.step()
    return losses


def start(name, seed=0, **options):
    model = mlp(seed)
    optimizer = torch.optim.AdamW(model.parameters(), 0.02)
    return model, optimizer, SCHEDULES[name](model, optimizer, **options)


def snapshot(model):
    return {key: tensor.clone() for key, tensor in model.state_dict().items()}


def assert_same_state(found, expected, tolerance=0):
    torch.testing.assert_close(dict(found), dict(expected), atol=tolerance, rtol=0)
    # The sign of a zero is what says whether it is an entry.
    for key, tensor in found.items():
        assert torch.equal(tensor.signbit() & (tensor == 0), expected[key].signbit() & (expected[key] == 0)), key
