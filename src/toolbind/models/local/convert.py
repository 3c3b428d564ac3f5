"""Safetensors to GGUF, with numpy alone and one tensor in memory at a time.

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

from toolbind.models.local.architectures import ARCHITECTURES, check_network, describe_network
from toolbind.models.local.tensors import BLOCK_SIZE, StoredTensor, Weights, quantize, stored_tensors
from toolbind.util.values import JsonObject

# How Llama 3's tokenizer splits text into words
_LLAMA3_WORD = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


class _PlannedTensor(NamedTuple):
    source: StoredTensor
    name: str  # In GGUF
    quantization: GGMLQuantizationType


def convert(folder: Path, target: Path, quantization: str, progress: Callable[[float], None]) -> None:
    """Write the model in `folder` to `target`. `progress` gets the share of the tensors that is done."""
    config = read_config(folder)
    writer = gguf.GGUFWriter(target, config["model_type"])
    writer.add_name(_model_name(folder))
    describe_network(writer, config)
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
    check_network(config)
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
    special = gguf.SpecialVocab(folder, load_merges=True, n_vocab=len(token_ids))
    # Unless it is told, llama.cpp decides by the name of the pre-tokenizer
    special.add_special_token.setdefault("bos", _starts_text_with_a_token(tokenizer))
    special.add_to_gguf(writer, quiet=True)


def _pre_tokenizer_name(tokenizer: JsonObject) -> str:
    """llama.cpp's name for how text is split. A wrong guess would degrade the model silently, so there is none."""
    pre_tokenizer = tokenizer.get("pre_tokenizer") or {}
    steps = pre_tokenizer.get("pretokenizers", [pre_tokenizer])
    step_types = [step.get("type") for step in steps]
    model = tokenizer["model"]
    if model.get("type") == "BPE" and not tokenizer.get("normalizer") and step_types[-1] == "ByteLevel":
        splits_as_gpt2 = steps[-1].get("use_regex")
        if splits_as_gpt2 and len(steps) == 1:
            return "gpt-2"
        if splits_as_gpt2 and step_types == ["Digits", "ByteLevel"] and steps[0].get("individual_digits"):
            return "smollm"
        splits_as_llama3 = step_types == ["Split", "ByteLevel"] and steps[0]["pattern"] == {"Regex": _LLAMA3_WORD}
        if splits_as_llama3 and not splits_as_gpt2:
            # With `ignore_merges`, a word that is in the vocabulary is one token, even if no merges lead to it
            return "llama-bpe" if model.get("ignore_merges") else "smaug-bpe"
    raise ValueError("its tokenizer is not a byte-level BPE of the GPT-2, SmolLM or Llama 3 kind")


def _starts_text_with_a_token(tokenizer: JsonObject) -> bool:
    processor = tokenizer.get("post_processor") or {}
    steps = processor.get("processors", [processor])
    return any("SpecialToken" in step["single"][0] for step in steps if "single" in step)


def _plan_tensors(folder: Path, config: JsonObject, wanted: GGMLQuantizationType) -> list[_PlannedTensor]:
    gguf_names = gguf.get_tensor_name_map(ARCHITECTURES[config["model_type"]], config["num_hidden_layers"])
    plan = []
    for tensor in stored_tensors(folder):
        name = gguf_names.get_name(tensor.name, try_suffixes=(".weight",))
        if name is None:
            raise ValueError(f"it has a tensor that is not converted: {tensor.name}")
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
