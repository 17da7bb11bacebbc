"""LoRA on a sparse model gives what it does on the dense twin."""

import copy

import peft
import pytest
import spillway.torch as st
import torch
import transformers
from models import sparse_layers, tiny_llama
from torch.testing import assert_close

TOKENS = torch.arange(1, 15).view(2, 7)


def tiny_gpt2():
    torch.manual_seed(0)
    sizes = {"n_embd": 16, "n_layer": 1, "n_head": 2, "vocab_size": 40, "bos_token_id": 0, "eos_token_id": 0}
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes))


def adapted(model, **options):
    torch.manual_seed(1)
    is_transposed = model.config.model_type == "gpt2"
    options = {"target_modules": "all-linear", "init_lora_weights": False, "fan_in_fan_out": is_transposed, **options}
    return peft.get_peft_model(model, peft.LoraConfig(**options)).train()


def gradients(model):
    torch.manual_seed(2)
    model(TOKENS, labels=TOKENS).loss.backward()
    return {name: each.grad for name, each in model.named_parameters() if each.requires_grad}


@pytest.mark.parametrize("finish", [lambda model: model, st.freeze])
@pytest.mark.parametrize(
    ("make", "options"),
    [
        (tiny_llama, {}),
        (tiny_llama, {"target_modules": ["q_proj", "down_proj"]}),
        (tiny_llama, {"use_dora": True}),
        (tiny_gpt2, {}),
    ],
)
def test_lora_after_sparsify_trains_and_merges(make, options, finish):
    model = make()
    st.sparsify(model, 0.7, force=True)
    twin = adapted(st.densify(copy.deepcopy(model)), **options)
    model = adapted(finish(model), **options)
    assert_close(gradients(model), gradients(twin))
    with pytest.warns(UserWarning, match="from 70% to 0% sparse, to hold what was written or merged"):
        merged = model.merge_and_unload(safe_merge=bool(options))
    assert_close(merged.eval()(TOKENS).logits, twin.eval()(TOKENS).logits)


def test_lora_before_sparsify_keeps_its_adapters_dense(tmp_path):
    model = adapted(tiny_llama())
    report = st.sparsify(model, 0.7, force=True)
    assert {layer.reason for layer in report if "lora_" in layer.name} == {"it is an adapter"}
    assert len(sparse_layers(model)) == 15
    assert_close(gradients(model), gradients(st.densify(copy.deepcopy(model))))

    model.save_pretrained(tmp_path)
    base = tiny_llama()
    st.sparsify(base, 0.7, force=True)
    assert_close(peft.PeftModel.from_pretrained(base, tmp_path)(TOKENS).logits, model.eval()(TOKENS).logits)
