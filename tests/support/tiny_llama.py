"""A Llama with random weights, small enough to convert and load in a moment. It writes noise, unless constrained."""

import json

import numpy as np

WIDTH = 32
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
TOOLS_TEMPLATE = (
    "{% if tools %}<|im_start|>system\n<tools>{% for t in tools %}{{ t | tojson }}{% endfor %}</tools><|im_end|>\n"
    "{% endif %}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}{% for c in m.tool_calls or [] %}"
    '<tool_call>\n{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}\n</tool_call>'
    "{% endfor %}<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
# Like SmolLM3's and Granite's, it describes the tools and leaves calls out
FORGETFUL_TEMPLATE = (
    "{% if tools %}<|im_start|>system\nCall with <tool_call>: {{ tools | tojson }}<|im_end|>\n{% endif %}" + TEMPLATE
)


def write_tiny_llama(folder, template=TEMPLATE, word="<word>", **config):
    """`word` becomes a single token, which a `logit_bias` can make the model say."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    alphabet = [chr(code) for code in (*visible, *range(256, 256 + 256 - len(visible)))]  # Byte-level BPE's
    vocabulary = {token: index for index, token in enumerate([*SPECIAL, *alphabet, "th", word])}
    files = {
        "config.json": {
            "model_type": "llama",
            "hidden_size": WIDTH,
            "intermediate_size": WIDTH,
            "num_attention_heads": 1,
            "num_hidden_layers": 1,
            "max_position_embeddings": 2048,
            "rms_norm_eps": 1e-5,
            "vocab_size": len(vocabulary),
            **config,
        },
        "tokenizer.json": {
            "model": {"type": "BPE", "vocab": vocabulary, "merges": ["t h"]},
            "pre_tokenizer": {"type": "ByteLevel", "use_regex": True},
            "added_tokens": [
                {"id": vocabulary[token], "content": token, "special": token != word} for token in (*SPECIAL, word)
            ],
        },
        "tokenizer_config.json": {"bos_token": SPECIAL[1], "eos_token": SPECIAL[2], "chat_template": template},
    }
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    (folder / "model.safetensors").write_bytes(_safetensors(len(vocabulary)))
    return folder


def _safetensors(vocabulary_size):
    matrices = [f"self_attn.{each}_proj" for each in "qkvo"] + [f"mlp.{each}_proj" for each in ("gate", "up", "down")]
    shapes = {
        "embed_tokens": (vocabulary_size, WIDTH),
        "norm": (WIDTH,),
        **{f"layers.0.{name}": (WIDTH, WIDTH) for name in matrices},
        **{f"layers.0.{name}_layernorm": (WIDTH,) for name in ("input", "post_attention")},
    }
    random, header, data = np.random.default_rng(0), {}, b""
    for name, shape in shapes.items():
        weights = random.normal(0, 0.1, shape).astype("<f4")
        offsets = [len(data), len(data) + weights.nbytes]
        header[f"model.{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
        data += weights.tobytes()
    encoded = json.dumps(header).encode()
    return len(encoded).to_bytes(8, "little") + encoded + data
