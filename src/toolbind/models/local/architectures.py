"""The networks that can be converted. Each is a Llama, with the few differences that llama.cpp knows by its name.

A network that differs in any other way raises ValueError, since it would run and write nonsense.
"""

from __future__ import annotations

import gguf

from toolbind.util.values import JsonObject

# By the `model_type` of a configuration, which is llama.cpp's name too
ARCHITECTURES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "smollm3": gguf.MODEL_ARCH.SMOLLM3,
    "granite": gguf.MODEL_ARCH.GRANITE,
}
_NO_ROPE_INTERVAL = 4  # llama.cpp leaves RoPE out of every fourth layer of a SmolLM3, whatever the file says


def check_network(config: JsonObject) -> None:
    model_type = config.get("model_type")
    if model_type not in ARCHITECTURES:
        raise ValueError(f"its architecture is {model_type!r}, and only {', '.join(ARCHITECTURES)} are converted")
    rope = _rope_settings(config)
    if rope.get("rope_type", rope.get("type", "default")) != "default":
        raise ValueError("it uses RoPE scaling, which is not converted")
    if config.get("hidden_act", "silu") != "silu":
        raise ValueError(f"its activation is {config['hidden_act']!r}, and only 'silu' is converted")
    if config.get("use_sliding_window"):
        raise ValueError("it uses a sliding window, which is not converted")
    if model_type == "smollm3" and not _has_usual_rope_layers(config):
        raise ValueError("its layers without RoPE are not every fourth one")


def describe_network(writer: gguf.GGUFWriter, config: JsonObject) -> None:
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
    if config["model_type"] == "granite":
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def _rope_settings(config: JsonObject) -> JsonObject:
    return config.get("rope_scaling") or config.get("rope_parameters") or {}


def _has_usual_rope_layers(config: JsonObject) -> bool:
    uses_rope = config.get("no_rope_layers")  # Despite its name, it has a 1 for each layer with RoPE
    if uses_rope is None:
        return bool(config.get("no_rope_layer_interval", _NO_ROPE_INTERVAL) == _NO_ROPE_INTERVAL)
    return all(bool(flag) == bool(number % _NO_ROPE_INTERVAL) for number, flag in enumerate(uses_rope, start=1))
