"""Hugging Face's saving, loading and Trainer."""

import copy
import json
import os
import subprocess
import sys

import pytest
import safetensors.torch
import spillway.torch as st
import torch
import transformers
from architectures import ARCHITECTURES, TEXT, TOKENS, sparse
from models import assert_same_state, patterns_of, sparse_layers, tiny_llama
from torch.testing import assert_close


@pytest.mark.parametrize("finish", [lambda model: model, st.freeze])
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_save_pretrained_and_back_in_shards(name, finish, tmp_path):
    model, inputs = sparse(name), ARCHITECTURES[name][2]
    expected, patterns = model(**inputs).logits, patterns_of(model)
    finish(model).save_pretrained(tmp_path, max_shard_size="4KB")
    loaded, found = type(model).from_pretrained(tmp_path, output_loading_info=True)
    assert not any(found.values()) and len(list(tmp_path.glob("*.safetensors"))) > 1
    assert_close(loaded(**inputs).logits, expected)
    st.sparsify(loaded, force=True, include=[name for name, _ in model.named_modules() if _ in sparse_layers(model)])
    assert patterns_of(loaded) == patterns


@pytest.mark.parametrize("name", ["llama", "gpt2", "vit", "resnet", "gpt_oss"])
def test_our_loader_takes_the_saved_names_a_shard_at_a_time(name, tmp_path):
    source, inputs = sparse(name), ARCHITECTURES[name][2]
    source.save_pretrained(tmp_path, max_shard_size="4KB")
    model = type(source)(source.config).eval()
    for shard in tmp_path.glob("*.safetensors"):
        assert not st.load_state_dict(model, safetensors.torch.load_file(shard), strict=False).unexpected_keys
    assert_close(model(**inputs).logits, source(**inputs).logits)
    assert patterns_of(model) == patterns_of(source)


def test_compact_keys_that_save_pretrained_renamed_load_whole(tmp_path):
    source = sparse("vit")
    source.save_pretrained(tmp_path, state_dict=st.state_dict(source))
    model = type(source)(source.config)
    st.load_state_dict(model, safetensors.torch.load_file(tmp_path / "model.safetensors"))
    assert_same_state(st.state_dict(model), st.state_dict(source))
    with pytest.raises(RuntimeError, match="mismatch"):
        type(source).from_pretrained(tmp_path)


def test_a_process_without_spillway_runs_the_saved_model_in_a_pipeline(tmp_path):
    model = sparse("distilbert")
    model.save_pretrained(tmp_path)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "sparse", "dense"]
    tokenizer = transformers.DistilBertTokenizer(vocab={word: index for index, word in enumerate(words)})
    tokenizer.save_pretrained(tmp_path)
    program = """import sys, transformers
print(transformers.pipeline("text-classification", sys.argv[1])("sparse dense")[0]["score"])
assert "spillway" not in sys.modules"""
    score = subprocess.check_output([sys.executable, "-c", program, tmp_path], env={**os.environ, "PYTHONPATH": ""})
    expected = model(tokenizer("sparse dense", return_tensors="pt").input_ids).logits.softmax(1).max()
    assert float(score) == pytest.approx(expected.item(), abs=1e-6)


SCHEDULES = {
    "GMP": (st.GMP, {"end": 10, "every": 2}),
    # These change their patterns in the step that is saved, so it has entries that are still zero.
    "SET": (st.SET, {"every": 3, "fraction": 0.9, "block": (2, 2)}),
    "RigL": (st.RigL, {"every": 3}),
}


def tiny_neox():
    """save_pretrained renames its head."""
    torch.manual_seed(0)
    return transformers.GPTNeoXForCausalLM(transformers.GPTNeoXConfig(**TEXT))


def train(name, folder, resume=None, make=tiny_llama, **options):
    model = make()
    data = [{"input_ids": x, "labels": x} for x in torch.randint(40, (48, 8))]
    options = {"max_steps": 12, "save_steps": 6, "per_device_train_batch_size": 4, "learning_rate": 0.01, **options}
    arguments = transformers.TrainingArguments(folder, use_cpu=True, report_to=[], disable_tqdm=True, **options)
    kind, its_options = SCHEDULES[name]
    callback = st.TrainerCallback(kind, 0.6, force=True, **its_options)
    trainer = transformers.Trainer(model, arguments, train_dataset=data, eval_dataset=data[:4], callbacks=[callback])
    trainer.train(resume)
    return model


@pytest.mark.parametrize("make", [tiny_llama, tiny_neox])
@pytest.mark.parametrize("name", SCHEDULES)
def test_a_resumed_run_ends_as_the_unbroken_one(name, make, tmp_path):
    whole = train(name, tmp_path / "whole", make=make)
    resumed = train(name, tmp_path / "resumed", str(tmp_path / "whole" / "checkpoint-6"), make)
    assert all(layer.sparsity == pytest.approx(0.6, abs=0.01) for layer in sparse_layers(whole))
    assert_same_state(st.state_dict(resumed), st.state_dict(whole))


def test_the_best_model_may_have_other_counts(tmp_path):
    options = {"eval_strategy": "steps", "eval_steps": 2, "save_steps": 2, "load_best_model_at_end": True}
    # The highest loss is the earliest, when the model was still dense.
    model = train("GMP", tmp_path, metric_for_best_model="loss", greater_is_better=True, **options)
    best = json.loads((tmp_path / "checkpoint-12" / "trainer_state.json").read_text())["best_model_checkpoint"]
    assert_same_state(model.state_dict(), safetensors.torch.load_file(f"{best}/model.safetensors"))
    assert max(layer.sparsity for layer in sparse_layers(model)) < 0.59


def test_the_callback_takes_a_class():
    with pytest.raises(TypeError, match="GMP, SET or RigL"):
        st.TrainerCallback("GMP", 0.9)


def test_a_sparse_model_generates_what_its_twin_does():
    model = sparse("llama")
    twin = st.densify(copy.deepcopy(model))
    assert torch.equal(*(each.generate(**TOKENS, max_new_tokens=4) for each in (st.freeze(model), twin)))
