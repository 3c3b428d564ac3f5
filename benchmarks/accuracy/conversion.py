"""Compares a converted model with the original: its token ids, and the chances of the first token of a reply.

It needs `torch` and `transformers` beside toolbind's extra `local`, and 13 GB of memory for a model of 3B.

python benchmarks/accuracy/conversion.py HuggingFaceTB/SmolLM3-3B f16 q4_0
"""

import math
import os
import sys
from pathlib import Path

import httpx2
import torch
import xllamacpp
from transformers import AutoModelForCausalLM, AutoTokenizer

from toolbind.models.local.files import locate

ROOT = Path(__file__).parents[2]
TEXTS = [ROOT / "README.md", ROOT / "examples/post_fields.py", ROOT / "benchmarks/accuracy/jobs/tuning.yaml"]
QUESTIONS = [
    "Name a river in Europe.",
    "¿Cuánto es 17 por 3?",
    "한국의 수도는 어디예요?",
    "Write a slogan for a bakery.",
]
TOP = 20


def first_chances(name, prompts):
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    with torch.no_grad():
        return [model(torch.tensor([prompt])).logits[0, -1].softmax(0).tolist() for prompt in prompts]


def compare(name, tokenizer, prompts, original_chances):
    key = os.urandom(16).hex()
    params = xllamacpp.CommonParams()
    params.model.path = str(locate(name))
    params.n_ctx = 1024
    params.verbosity = -1
    params.hostnames = ["127.0.0.1"]
    params.api_keys = [key]
    params.ui = False
    params.offline = True
    server = xllamacpp.Server(params)
    headers = {"Authorization": f"Bearer {key}"}
    with httpx2.Client(base_url=server.listening_address, headers=headers, trust_env=False, timeout=300) as web:
        for path in TEXTS:
            text = path.read_text("utf-8")
            ids = web.post("/tokenize", json={"content": text, "add_special": True}).json()["tokens"]
            print(f"{name}: {len(ids)} ids of {path.name} are the same: {ids == tokenizer.encode(text)}")
        for prompt, original in zip(prompts, original_chances, strict=True):
            request = {"prompt": prompt, "n_predict": 1, "n_probs": TOP, "temperature": 0}
            top = web.post("/completion", json=request).json()["completion_probabilities"][0]["top_logprobs"]
            is_same = top[0]["id"] == original.index(max(original))
            gap = max(abs(math.exp(each["logprob"]) - original[each["id"]]) for each in top)
            print(f"{name}: the likeliest token is the same: {is_same}; the largest gap in probability: {gap:.3f}")


def main(name, *quantizations):
    tokenizer = AutoTokenizer.from_pretrained(name)
    prompts = []
    for question in QUESTIONS:
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": question}]
        text = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, tokenize=False, enable_thinking=False
        )
        prompts.append(tokenizer.encode(text))
    original_chances = first_chances(name, prompts)
    for quantization in quantizations:
        compare(f"{name}:{quantization}", tokenizer, prompts, original_chances)


if __name__ == "__main__":
    main(*sys.argv[1:])
