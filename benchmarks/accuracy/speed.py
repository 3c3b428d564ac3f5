"""The embedded model's time and memory for one question, and its speed against the bare engine. Needs a quiet machine.

python benchmarks/accuracy/speed.py
"""

import os
import resource
import statistics
import subprocess
import sys
import time

import xllamacpp

from toolbind import ChatLocal
from toolbind.models.local.files import locate

ROUNDS, TOKENS = 5, 40
STORY = "Tell a long story about a lighthouse."
QUESTION = '''
from toolbind import ChatLocal, capture, create_agent

def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b

agent = create_agent(ChatLocal(), [add])
with capture() as exchanges:
    messages = agent.invoke("Add 4817 and 2956")["messages"]
print(messages[-1].text)
counts = [(e.usage["input_tokens"], e.usage["input_token_details"]["cache_read"]) for e in exchanges]
print("prompt tokens, cached:", counts)
'''


def one_question():
    started = time.perf_counter()
    subprocess.run([sys.executable, "-c", QUESTION], check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    print(f"a new process: {time.perf_counter() - started:.1f} s, {peak:.2f} GB at the peak")


def bare_engine(path):
    """llama.cpp with its own settings, and no streaming."""
    params = xllamacpp.CommonParams()
    params.model.path, params.n_ctx, params.verbosity = str(path), 8192, -1
    params.hostnames, params.api_keys, params.ui, params.offline = ["127.0.0.1"], [os.urandom(16).hex()], False, True
    if threads := os.environ.get("TOOLBIND_THREADS"):
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = int(threads)
    server = xllamacpp.Server(params)

    def generate(prompt, **options):
        request = {"messages": [{"role": "user", "content": prompt}], "temperature": 0, **options}
        usage = server.handle_chat_completions(request)["usage"]
        return usage["prompt_tokens"], usage["completion_tokens"]

    return generate


def embedded(model):
    def generate(prompt, **options):
        usage = list(model.stream(prompt, **options))[-1].usage_metadata
        return usage["input_tokens"], usage["output_tokens"]

    return generate


def main():
    model = ChatLocal()
    path = locate(model.model)
    for _ in range(2):  # The second process finds the prompt that the first has saved
        one_question()
    engines = {"bare engine": bare_engine(path), "ChatLocal": embedded(model)}
    jobs = {
        "reads": (0, STORY * 12, {"max_tokens": 1, "cache_prompt": False}),
        "writes": (1, STORY, {"max_tokens": TOKENS}),
    }
    for job, (counted, prompt, options) in jobs.items():
        rates = {name: [] for name in engines}
        for generate in engines.values():
            generate(STORY, max_tokens=1)
        for _ in range(ROUNDS):
            for name, generate in engines.items():
                started = time.perf_counter()
                rates[name].append(generate(prompt, **options)[counted] / (time.perf_counter() - started))
        print(job, ", ".join(f"{name} {statistics.median(each):.1f}" for name, each in rates.items()), "tokens/s")


if __name__ == "__main__":
    main()
