"""Compact folders, and loading a model frozen."""

import copy
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import spillway
import spillway.torch as st
import torch
import transformers
from architectures import ARCHITECTURES, TOKENS, dense, large, publish, sparse
from models import snapshot, sparse_layers
from torch import nn
from torch.nn.utils import prune
from torch.testing import assert_close

FORMAT_1 = Path(__file__).parent / "compact_1"
FILE = "spillway.safetensors"


def assert_same_model(found, expected, inputs):
    assert type(found) is type(expected) and not found.training
    assert_close(snapshot(found), snapshot(expected), atol=0, rtol=0)
    assert_close(found(**inputs).logits, expected(**inputs).logits)


def names_of_sparse(model):
    return [name for name, layer in model.named_modules() if isinstance(layer, st.SparseLinear)]


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_each_architecture_comes_back_frozen(name, tmp_path):
    model = sparse(name)
    st.save_pretrained(model, tmp_path / "new")
    loaded = st.from_pretrained(tmp_path / "new")
    assert_same_model(loaded, model, ARCHITECTURES[name][2])
    assert names_of_sparse(loaded) == names_of_sparse(model)
    assert not any(hasattr(layer, "values") for layer in sparse_layers(loaded))
    assert not hasattr(loaded.config, "quantization_config")
    loaded.save_pretrained(tmp_path / "dense")
    assert_same_model(type(model).from_pretrained(tmp_path / "dense"), model, ARCHITECTURES[name][2])


@pytest.mark.parametrize("sparsity, block", [(0.5, (1, 1)), (0.99, (1, 1)), (0.5, (4, 4))])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("format", [(None, 0), (torch.float16, 0), (torch.int8, 0), (torch.int8, 32)])
def test_w_keeps_its_type_its_block_and_its_bits(sparsity, block, dtype, format, tmp_path):
    model = dense("llama", intermediate_size=100).to(dtype)
    st.sparsify(model, sparsity, block=block, force=True)
    st.save_pretrained(st.freeze(model, *format), tmp_path)
    loaded = st.from_pretrained(tmp_path)
    assert loaded.dtype == dtype
    for found, expected in zip(sparse_layers(loaded), sparse_layers(model), strict=True):
        assert_close(tuple(found._packed.unpack()), tuple(expected._packed.unpack()), atol=0, rtol=0)
        assert (found.block, found._packed.format) == (block, expected._packed.format)


@pytest.mark.parametrize("sparsity, dtype, share", [(0.4, None, 0.67), (0.5, None, 0.57), (0.5, torch.int8, 0.33)])
def test_the_file_is_small(sparsity, dtype, share, tmp_path):
    model = large("llama").bfloat16()
    layers = sum(each.dense_bytes for each in st.sparsify(model, sparsity) if each.is_sparse)
    rest = sum(each.nbytes for each in model.state_dict().values()) - layers
    st.save_pretrained(st.freeze(model, dtype), tmp_path)
    assert (tmp_path / FILE).stat().st_size < share * layers + rest + 5000
    assert (tmp_path / FILE).stat().st_mode == (tmp_path / "config.json").stat().st_mode


@pytest.mark.parametrize("name", ["llama", "gpt2", "gpt_neox", "mixtral", "falcon", "bert", "vit", "resnet"])
def test_an_ordinary_checkpoint_with_zeros_loads_frozen(name, tmp_path):
    model = large(name)
    st.sparsify(model, 0.5)
    model.save_pretrained(tmp_path, max_shard_size="600KB")
    loaded = st.from_pretrained(tmp_path)
    assert_same_model(loaded, model, ARCHITECTURES[name][2])
    assert names_of_sparse(loaded) == names_of_sparse(model) != []


@pytest.mark.parametrize(
    "save, file", [(torch.save, "pytorch_model.bin"), (safetensors.torch.save_file, "model.safetensors")]
)
def test_masks_are_applied(save, file, tmp_path):
    model = large("gpt_neox")
    mlp = model.gpt_neox.layers[0].mlp
    prune.l1_unstructured(prune.l1_unstructured(mlp.dense_h_to_4h, "weight", 0.6), "bias", 0.5)
    prune.l1_unstructured(mlp.dense_4h_to_h, "weight", 0.1)
    model.config.save_pretrained(tmp_path)
    save(model.state_dict(), tmp_path / file)
    loaded = st.from_pretrained(tmp_path, transformers.AutoModelForCausalLM)
    assert names_of_sparse(loaded) == ["gpt_neox.layers.0.mlp.dense_h_to_4h"]
    assert_close(loaded(**TOKENS).logits, model(**TOKENS).logits)


def test_it_takes_another_class_type_and_options(tmp_path):
    model = sparse("llama")
    model.generation_config.max_new_tokens = 3
    st.save_pretrained(model, tmp_path)
    with torch.device("meta"), torch.inference_mode():
        base = st.from_pretrained(tmp_path, transformers.AutoModel, attn_implementation="eager")
    assert base.config._attn_implementation == "eager"
    assert_close(base(**TOKENS)[0], model.model(**TOKENS)[0])
    loaded = st.from_pretrained(tmp_path, dtype=torch.bfloat16, weight_dtype=torch.int8)
    assert loaded.dtype == torch.bfloat16 and loaded.lm_head._packed.dtype == torch.int8
    assert loaded.generate(torch.tensor([[5]]), min_new_tokens=3).shape == (1, 4)
    with pytest.raises(spillway.Error, match="lacks score.weight"):
        st.from_pretrained(tmp_path, transformers.LlamaForSequenceClassification)


def test_options_that_choose_files_or_configs_are_honoured_or_refused(tmp_path):
    usual, other = dense("llama"), dense("llama")
    usual.save_pretrained(tmp_path)
    other.save_pretrained(tmp_path, variant="other", max_shard_size="5KB")
    torch.save(other.state_dict(), tmp_path / "pytorch_model.bin")
    assert_same_model(st.from_pretrained(tmp_path), usual, TOKENS)
    assert_same_model(st.from_pretrained(tmp_path, variant="other"), other, TOKENS)
    assert_same_model(st.from_pretrained(tmp_path, use_safetensors=False), other, TOKENS)
    config = transformers.AutoConfig.from_pretrained(tmp_path, rms_norm_eps=0.5)
    loaded = st.from_pretrained(tmp_path, config=config, generation_config=transformers.GenerationConfig(num_beams=3))
    assert (loaded.config.rms_norm_eps, loaded.generation_config.num_beams) == (0.5, 3)
    with pytest.raises(TypeError, match="no state_dict"):
        st.from_pretrained(tmp_path, state_dict={})
    (tmp_path / "adapter_config.json").write_text("{}")
    with pytest.raises(spillway.Error, match="adapter"):
        st.from_pretrained(tmp_path)


def test_an_older_config_gives_the_settings_of_generation(tmp_path):
    dense("llama").save_pretrained(tmp_path)
    (tmp_path / "generation_config.json").unlink()
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"num_beams": 4}))
    assert st.from_pretrained(tmp_path).generation_config.num_beams == 4


def test_a_failed_save_changes_nothing_and_a_stale_one_is_not_loaded(tmp_path):
    st.save_pretrained(sparse("llama"), tmp_path)
    files, model = {each: each.read_bytes() for each in tmp_path.iterdir()}, sparse("qwen2")
    model.generation_config.temperature = 0.5
    with pytest.raises(ValueError, match="temperature"):
        st.save_pretrained(model, tmp_path)
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == files
    dense("llama").save_pretrained(tmp_path)
    with pytest.raises(spillway.Error, match="has both"):
        st.from_pretrained(tmp_path)


def test_weights_that_differ_stay_apart_though_the_config_ties_them(tmp_path, monkeypatch):
    ties = {"model.layers.1.mlp.up_proj.weight": "model.layers.0.mlp.up_proj.weight"}
    model = sparse("llama")
    model.config.tie_word_embeddings = True
    st.save_pretrained(model, tmp_path)
    monkeypatch.setattr(type(model), "_tied_weights_keys", ties)
    assert_same_model(st.from_pretrained(tmp_path), model, TOKENS)


@pytest.mark.parametrize("save", [st.save_pretrained, lambda model, folder: model.save_pretrained(folder)])
def test_dense_experts_stay_dense(save, tmp_path):
    model = large("mixtral")
    st.sparsify(model, {"*.experts.down_proj.1": 0.6})
    save(model, tmp_path)
    loaded = st.from_pretrained(tmp_path)
    assert_same_model(loaded, model, TOKENS)
    assert names_of_sparse(loaded) == ["model.layers.0.mlp.experts.down_proj.1"]


def test_rwkv_is_not_rescaled_twice(tmp_path):
    config = transformers.RwkvConfig(vocab_size=40, hidden_size=16, num_hidden_layers=2, rescale_every=1)
    model = transformers.RwkvForCausalLM(config).eval()
    st.sparsify(model, 0.5, method="wanda", calibration=TOKENS, force=True)
    model.save_pretrained(tmp_path / "dense")
    expected = model(**TOKENS).logits
    st.save_pretrained(model, tmp_path / "compact")
    for folder in tmp_path.iterdir():
        assert_close(st.from_pretrained(folder)(**TOKENS).logits, expected)


def model_of_format_1():
    """compact_1 was saved from this. It has each form of pattern, each type, a block, a tie and a stack of experts."""
    model = dense("mixtral", intermediate_size=40, num_hidden_layers=1, num_local_experts=2, tie_word_embeddings=True)
    for name, parameter in model.named_parameters():
        steps = (torch.arange(parameter.numel()) * 37 + len(name)) % 101
        parameter.data = ((steps - 50) / 128).view_as(parameter)
    st.sparsify(model, 0.5, include="*.o_proj", block=(4, 4), force=True)
    st.sparsify(model, {"*.experts": 0.6, "*.q_proj": 0.5, "*.k_proj": 0.5}, force=True)
    layer = model.model.layers[0]
    layer.mlp.experts.down_proj[1].values.data[:2] = 0
    st.sparsify(model, 0.99, include="*.gate_up_proj.0")
    st.freeze(layer.mlp.experts.down_proj, torch.int8, 32)
    st.freeze(layer.self_attn.q_proj, torch.float16)
    st.freeze(layer.self_attn.k_proj, torch.bfloat16)
    return st.freeze(model)


def test_format_1_opens():
    loaded = st.from_pretrained(FORMAT_1)
    assert_same_model(loaded, model_of_format_1(), TOKENS)
    assert loaded.lm_head.weight is loaded.model.embed_tokens.weight
    assert loaded.model.layers[0].self_attn.o_proj.block == (4, 4)


def test_transformers_alone_refuses_a_compact_folder():
    with pytest.raises(OSError, match="model.safetensors"):
        transformers.AutoModelForCausalLM.from_pretrained(FORMAT_1)


Q, DOWN = "model.layers.0.self_attn.q_proj.weight", "model.layers.0.mlp.experts.down_proj"


def change(key, how):
    return lambda tensors, header: tensors.update({key: how(tensors[key])})


@pytest.mark.parametrize(
    "spoil, said",
    [
        (change(Q + ".0.values", lambda each: each[1:]), "q_proj.weight: values is"),
        (change(Q + ".0.values", lambda each: each.double()), "values is torch.float64"),
        (change(Q + ".0.bitmap", lambda each: each[1:]), "bitmap is"),
        (change(Q + ".0.bitmap", lambda each: each | 1), "values is"),
        (change(DOWN + ".0.scales", lambda each: each[:, :1].contiguous()), "scales is"),
        (change(DOWN + ".0.scales", lambda each: each * torch.inf), "Inf or NaN"),
        (change(Q + ".0.bitmap", lambda each: each.int()), "bitmap is torch.int32"),
        (change("model.norm.weight", lambda each: each[1:]), "mismatched"),
        (lambda tensors, header: tensors.pop(Q + ".0.bitmap"), "lacks bitmap"),
        (lambda tensors, header: tensors.pop("model.norm.weight"), "lacks model.norm.weight"),
        (lambda tensors, header: header["weights"].pop(Q), r"q_proj.weight: it is \[0\]"),
        (lambda tensors, header: header["weights"][DOWN].pop(), "1 sparse layers in the checkpoint, but 2"),
        (lambda tensors, header: header["weights"][DOWN][0].update(scale_columns=33), "power of two"),
        (lambda tensors, header: header["weights"][Q][0].update(shape=[16, 2**40]), "in the checkpoint, but"),
        (lambda tensors, header: header["weights"][Q][0].update(block=[0, 1]), "block"),
        (lambda tensors, header: header["weights"][Q][0].pop("block"), "block"),
        (lambda tensors, header: header["weights"].update({Q: [None]}), "lacks a description"),
        (lambda tensors, header: header.update(version=2), "format 2"),
        (lambda tensors, header: header.update(weights=None), "damaged"),
    ],
)
def test_a_damaged_folder_is_an_error_that_names_the_cause(spoil, said, tmp_path):
    shutil.copytree(FORMAT_1, tmp_path, dirs_exist_ok=True)
    with safetensors.safe_open(FORMAT_1 / FILE, "pt") as file:
        header = json.loads(file.metadata()["spillway"])
    tensors = safetensors.torch.load_file(FORMAT_1 / FILE)
    spoil(tensors, header)
    safetensors.torch.save_file(tensors, tmp_path / FILE, {"spillway": json.dumps(header)})
    with pytest.raises((spillway.Error, RuntimeError), match=said):
        st.from_pretrained(tmp_path)


@pytest.mark.parametrize("dtype", [None, torch.int8])
@pytest.mark.parametrize("part, said", [("col_indices", "outside"), ("crow_indices", "offsets"), ("bitmap", "outside")])
def test_every_index_is_checked(dtype, part, said, tmp_path):
    model = dense("llama", intermediate_size=300)
    st.sparsify(model, 0.5 if part == "bitmap" else 0.99, include="*.0.mlp.down_proj", force=True)
    st.save_pretrained(st.freeze(model, dtype), tmp_path)
    with safetensors.safe_open(tmp_path / FILE, "pt") as file:
        metadata = file.metadata()
    tensors = {key: each.clone() for key, each in safetensors.torch.load_file(tmp_path / FILE).items()}
    indices = tensors["model.layers.0.mlp.down_proj.weight.0." + part].numpy()
    if part == "bitmap":
        indices[:, -1] <<= 4
    else:
        indices[-2] = 300
    safetensors.torch.save_file(tensors, tmp_path / FILE, metadata)
    with pytest.raises(spillway.Error, match=said):
        st.from_pretrained(tmp_path)
    os.truncate(tmp_path / FILE, 3000)
    with pytest.raises(spillway.Error, match="damaged"):
        st.from_pretrained(tmp_path)


def test_saving_refuses_what_would_be_lost(tmp_path):
    import peft

    model = sparse("llama")
    model.save_pretrained(tmp_path)
    with pytest.raises(spillway.Error, match="has model.safetensors"):
        st.save_pretrained(model, tmp_path)
    with pytest.raises(TypeError, match="state_dict"):
        st.save_pretrained(nn.Sequential(), tmp_path / "other")
    with pytest.raises(spillway.Error, match="adapters"):
        st.save_pretrained(peft.get_peft_model(copy.deepcopy(model), peft.LoraConfig()), tmp_path / "other")
    assert not (tmp_path / "other").exists()


PEAK = """
import sys, spillway.torch as st
from pathlib import Path
def status(key):
    return 1024 * int(Path("/proc/self/status").read_text().split(key + ":")[1].split()[0])
st.from_pretrained(sys.argv[1])
for folder in sys.argv[2:]:
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    globals()[folder] = st.from_pretrained(folder)
    print(status("VmHWM") - before)
"""


def test_loading_never_holds_the_dense_model(tmp_path):
    model = dense("llama", hidden_size=512, intermediate_size=512, num_hidden_layers=24)
    st.sparsify(model, 0.5)
    model.save_pretrained(tmp_path / "dense")
    st.save_pretrained(model, tmp_path / "compact")
    command = [sys.executable, "-c", PEAK, FORMAT_1, tmp_path / "compact", tmp_path / "dense"]
    peaks = subprocess.run(command, check=True, capture_output=True).stdout.split()
    assert len(peaks) == 2
    assert max(map(int, peaks)) < 1.25 * (tmp_path / "compact" / FILE).stat().st_size + 4 * 512 * 512


def run_command(name, folder, *options):
    (folder / "text").write_text(publish(name, folder), "utf-8-sig")
    script = Path(__file__).parents[2] / "examples/pytorch/prune.py"
    command = [sys.executable, script, folder, "--calibration", folder / "text", *options]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()


@pytest.mark.parametrize("name", ["llama", "bert"])
def test_the_command_prints_quality_speed_and_size(name, tmp_path):
    lines = run_command(name, tmp_path, "--output", tmp_path / "out", "--turns", "1")
    rows = {line[:34].strip(): line[34:].split() for line in lines}
    assert len(rows["perplexity" if name == "llama" else "cosine with the dense model"]) == 4
    assert float(rows["its checkpoint (MB)"][6]) < float(rows["its checkpoint (MB)"][0])
    loaded = st.from_pretrained(tmp_path / "out")
    assert len(sparse_layers(loaded)) >= 6 and type(loaded) is type(large(name))


def test_the_command_plots_quality_against_sparsity(tmp_path):
    lines = run_command("llama", tmp_path, "--sweep", tmp_path / "plot.svg")
    rows = {line.split()[0]: [float(each) for each in line.split()[1:]] for line in lines[2:]}
    assert list(rows) == ["Magnitude", "Wanda", "SparseGPT"]
    assert all(len(set(row)) == 5 for row in rows.values())
    assert "SparseGPT, 2:4" in (tmp_path / "plot.svg").read_text()
