"""Llama-architecture safetensors to GGUF, with numpy alone and one tensor in memory at a time.

A model that would not convert faithfully raises ValueError, with a reason that follows "… cannot be converted: ".
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np
from gguf import GGMLQuantizationType

from toolbind.models.local.tensors import BLOCK_SIZE, StoredTensor, Weights, quantize, stored_tensors
from toolbind.util.values import JsonObject


class _PlannedTensor(NamedTuple):
    source: StoredTensor
    name: str  # In GGUF
    quantization: GGMLQuantizationType


def convert(folder: Path, target: Path, quantization: str, progress: Callable[[float], None]) -> None:
    """Write the model in `folder` to `target`. `progress` gets the share of the tensors that is done."""
    config = read_config(folder)
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_name(_model_name(folder))
    _describe_network(writer, config)
    _describe_tokenizer(writer, folder, config)
    plan = _plan_tensors(folder, config, GGMLQuantizationType[quantization.upper()])
    for tensor in plan:
        _describe_tensor(writer, tensor)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for done, tensor in enumerate(plan, start=1):
            _write_tensor(writer, tensor, config)
            progress(done / len(plan))
    finally:
        writer.close()


def read_config(folder: Path) -> JsonObject:
    """The model's `config.json`, if it describes a network that can be converted."""
    config = _read_json(folder / "config.json")
    if config.get("model_type") != "llama":
        raise ValueError(f"its architecture is {config.get('model_type')!r}, and only 'llama' is converted")
    rope = _rope_settings(config)
    if rope.get("rope_type", rope.get("type", "default")) != "default":
        raise ValueError("it uses RoPE scaling, which is not converted")
    return config


def _read_json(path: Path) -> JsonObject:
    try:
        content: JsonObject = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise ValueError(f"its {path.name} cannot be read ({error})") from None
    return content


def _model_name(folder: Path) -> str:
    """The name tells the prompted mode which format the model knows."""
    if folder.parent.name == "snapshots":  # The Hub's cache has models--OWNER--NAME/snapshots/COMMIT
        return folder.parent.parent.name.rpartition("--")[2]
    return folder.name


def _rope_settings(config: JsonObject) -> JsonObject:
    return config.get("rope_scaling") or config.get("rope_parameters") or {}


def _describe_network(writer: gguf.GGUFWriter, config: JsonObject) -> None:
    heads = config["num_attention_heads"]
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads", heads))
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(config.get("rope_theta") or _rope_settings(config).get("rope_theta", 10_000))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])


def _describe_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: JsonObject) -> None:
    tokenizer = _read_json(folder / "tokenizer.json")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_pre_tokenizer_name(tokenizer))
    texts = {token_id: text for text, token_id in tokenizer["model"]["vocab"].items()}
    token_types = dict.fromkeys(texts, gguf.TokenType.NORMAL)
    for added in tokenizer["added_tokens"]:
        token_types[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        texts[added["id"]] = added["content"]
    token_ids = range(config["vocab_size"])  # The embeddings may have more rows than the tokenizer has tokens
    writer.add_token_list([texts.get(token_id, f"[PAD{token_id}]") for token_id in token_ids])
    writer.add_token_types([token_types.get(token_id, gguf.TokenType.UNUSED) for token_id in token_ids])
    gguf.SpecialVocab(folder, load_merges=True, n_vocab=len(token_ids)).add_to_gguf(writer, quiet=True)


def _pre_tokenizer_name(tokenizer: JsonObject) -> str:
    """llama.cpp's name for how text is split. A wrong guess would degrade the model silently, so there is none."""
    pre_tokenizer = tokenizer.get("pre_tokenizer") or {}
    steps = pre_tokenizer.get("pretokenizers", [pre_tokenizer])
    step_types = [step.get("type") for step in steps]
    if tokenizer["model"].get("type") == "BPE" and not tokenizer.get("normalizer") and steps[-1].get("use_regex"):
        if step_types == ["Digits", "ByteLevel"] and steps[0].get("individual_digits"):
            return "smollm"
        if step_types == ["ByteLevel"]:
            return "gpt-2"
    raise ValueError("its tokenizer is not a byte-level BPE of the SmolLM or GPT-2 kind")


def _plan_tensors(folder: Path, config: JsonObject, wanted: GGMLQuantizationType) -> list[_PlannedTensor]:
    gguf_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    plan = []
    for tensor in stored_tensors(folder):
        name = gguf_names.get_name(tensor.name, try_suffixes=(".weight",))
        if name is None:
            raise ValueError(f"it has a tensor that a plain Llama has not: {tensor.name}")
        plan.append(_PlannedTensor(tensor, name, _quantization_for(name, tensor.shape, wanted)))
    return plan


def _quantization_for(name: str, shape: tuple[int, ...], wanted: GGMLQuantizationType) -> GGMLQuantizationType:
    if len(shape) == 1:
        return GGMLQuantizationType.F32
    if shape[-1] % BLOCK_SIZE:
        return GGMLQuantizationType.F16
    if wanted == GGMLQuantizationType.Q4_0 and not name.startswith("blk."):
        return GGMLQuantizationType.Q8_0  # The embeddings double as the output layer, where four bits cost the most
    return wanted


def _describe_tensor(writer: gguf.GGUFWriter, tensor: _PlannedTensor) -> None:
    shape = tensor.source.shape
    byte_count = math.prod(gguf.quant_shape_to_byte_shape(shape, tensor.quantization))
    writer.add_tensor_info(tensor.name, shape, np.dtype(np.float32), byte_count, raw_dtype=tensor.quantization)


def _write_tensor(writer: gguf.GGUFWriter, tensor: _PlannedTensor, config: JsonObject) -> None:
    weights = tensor.source.load()
    heads: int = config["num_attention_heads"]
    if ".attn_q." in tensor.name:
        weights = _with_halves_interleaved(weights, heads)
    elif ".attn_k." in tensor.name:
        weights = _with_halves_interleaved(weights, config.get("num_key_value_heads", heads))
    writer.write_tensor_data(quantize(weights, tensor.quantization))


def _with_halves_interleaved(weights: Weights, heads: int) -> Weights:
    """For RoPE, Hugging Face rotates the two halves of a head, and llama.cpp rotates neighbouring pairs."""
    halves = weights.reshape(heads, 2, -1, weights.shape[-1])
    return halves.swapaxes(1, 2).reshape(weights.shape)
