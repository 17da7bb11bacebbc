"""Small Hugging Face models with random weights, and their inputs."""

import spillway.torch as st
import tokenizers
import torch
import transformers
from models import sparse_layers

SIZES = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT = {**SIZES, "vocab_size": 40, "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}
EXPERTS = {"num_key_value_heads": 1, "num_local_experts": 4, "num_experts_per_tok": 2}
IMAGES = {**SIZES, "image_size": 16, "patch_size": 8}
TOKENS = {"input_ids": torch.arange(1, 15).view(2, 7)}
PIXELS = {"pixel_values": torch.arange(768.0).sin().view(1, 3, 16, 16)}
ARCHITECTURES = {
    "llama": ("CausalLM", TEXT, TOKENS),
    "gpt2": ("CausalLM", TEXT, TOKENS),
    "gpt_neox": ("CausalLM", TEXT, TOKENS),
    "mixtral": ("CausalLM", {**TEXT, **EXPERTS}, TOKENS),
    "gpt_oss": ("CausalLM", {**TEXT, **EXPERTS, "head_dim": 8}, TOKENS),
    "falcon": ("CausalLM", TEXT, TOKENS),
    "qwen2": ("CausalLM", {**TEXT, "num_key_value_heads": 1, "tie_word_embeddings": True}, TOKENS),
    "bert": ("MaskedLM", TEXT, TOKENS),
    "distilbert": ("SequenceClassification", {**TEXT, "hidden_dim": 32}, TOKENS),
    "t5": ("Seq2SeqLM", {**TEXT, "d_ff": 32, "d_kv": 8}, {**TOKENS, "decoder_input_ids": TOKENS["input_ids"]}),
    "vit": ("ImageClassification", IMAGES, PIXELS),
    "dinov2": ("ImageClassification", IMAGES, PIXELS),
    "resnet": ("ImageClassification", {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [2, 1]}, PIXELS),
}


def dense(name, **changes):
    task, sizes, _ = ARCHITECTURES[name]
    config = transformers.AutoConfig.for_model(name, **sizes | changes)
    return getattr(transformers, "AutoModelFor" + task).from_config(config).eval()


def sparse(name):
    model = dense(name)
    st.sparsify(model, 0.7, force=True)
    assert len(sparse_layers(model)) >= 8
    return model


def large(name):
    """Its layers are large enough to be swapped."""
    sizes = {"hidden_size": 256, "intermediate_size": 260, "num_hidden_layers": 1}
    return dense(name, **{"hidden_sizes": [256], "depths": [1]} if name == "resnet" else sizes)


def publish(name, folder):
    """Saves a large model with a tokenizer, and returns some text for it."""
    large(name).save_pretrained(folder)
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({str(each): each for each in range(40)}, "0"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, model_max_length=32).save_pretrained(folder)
    return " ".join(map(str, torch.randint(40, (300,)).tolist()))
