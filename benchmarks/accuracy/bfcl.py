"""Which calls SmolLM2 picks on the Berkeley Function Calling Leaderboard. No tool runs.

python benchmarks/accuracy/bfcl.py CASES.jsonl SETUP [--cases 100] [--sample report|tune] [--seconds N]

Each result is appended to a file as it comes, so a run can stop and go on. `--seconds 0` only prints the table.
The recorded results are in results/; to measure afresh, name another folder with `--results`.
"""

import argparse
import json
import math
import random
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from toolbind import ChatLocal, convert_to_openai_messages
from toolbind.evaluation.cases import load_cases
from toolbind.evaluation.scoring import fault

SMOLLM2 = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
SEED = 4
REPORTED = 20  # Of each shuffled category. Tuning saw only cases after these
MAX_TOKENS = 400


def sample(cases, name):
    """One case of each category in turn, so that any beginning of the sample is balanced."""
    categories = defaultdict(list)
    for case in sorted(cases, key=lambda case: case.id):
        categories[case.category].append(case)
    for members in categories.values():
        random.Random(SEED).shuffle(members)
    part = slice(REPORTED) if name == "report" else slice(REPORTED, None)
    return [case for row in zip(*(members[part] for members in categories.values()), strict=False) for case in row]


def ours(mode, arguments):
    model = ChatLocal(arguments.model or SMOLLM2, tool_mode=mode, max_tokens=MAX_TOKENS)

    def ask(case):
        with closing(model.bind_tools(case.tools).stream(case.messages)) as chunks:
            for chunk in chunks:
                if chunk.text and not chunk.tool_calls:  # In both modes, no call follows text that was shown
                    return [], []
        return chunk.tool_calls, chunk.invalid_tool_calls

    return ask


def langchain(_, arguments):
    """LangChain's ChatOllama, on an Ollama that has imported the same GGUF file. Needs `langchain-ollama`."""
    from langchain_ollama import ChatOllama
    from ollama import ResponseError

    model = ChatOllama(model=arguments.model, base_url=arguments.ollama, temperature=0, num_predict=MAX_TOKENS)

    def ask(case):
        try:
            reply = model.bind_tools(list(case.tools)).invoke(convert_to_openai_messages(case.messages))
        except ResponseError as error:
            return [], [{"error": str(error)}]
        return reply.tool_calls, reply.invalid_tool_calls

    return ask


SETUPS = {"prompted": ours, "react": ours, "langchain": langchain, "langchain-template": langchain}


def table(results):
    categories = defaultdict(list)
    for result in results:
        categories[result["category"]].append(result["right"])
    shares = {name: sum(marks) / len(marks) for name, marks in categories.items()}
    for name, marks in categories.items():
        print(f"{name:18} {sum(marks):3} of {len(marks):3}  {shares[name]:4.0%}")
    mean, count, z = sum(shares.values()) / len(shares), len(results), 1.96
    centre, spread = mean + z * z / (2 * count), z * math.sqrt(mean * (1 - mean) / count + z * z / (4 * count**2))
    low, high = ((centre + sign * spread) / (1 + z * z / count) for sign in (-1, 1))
    print(f"mean of {count} cases: {mean:.0%} (95% Wilson interval {abs(low):.0%} to {high:.0%})")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file")
    parser.add_argument("setup", choices=SETUPS)
    parser.add_argument("--sample", choices=("report", "tune"), default="report")
    parser.add_argument("--cases", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=math.inf, help="start no case after this long")
    parser.add_argument("--model")
    parser.add_argument("--ollama", help="the URL of your Ollama, for the LangChain setups")
    parser.add_argument("--results", type=Path, default=Path(__file__).with_name("results"))
    arguments = parser.parse_args()
    if arguments.setup.startswith("langchain") and arguments.seconds and not (arguments.model and arguments.ollama):
        parser.error("the LangChain setups need --model and --ollama")
    cases = sample(load_cases(arguments.file), arguments.sample)[: arguments.cases]
    arguments.results.mkdir(parents=True, exist_ok=True)
    path = arguments.results / f"{arguments.sample}-{arguments.setup}.jsonl"
    with path.open("a+", encoding="utf-8") as log:
        log.seek(0)
        results = {result["id"]: result for result in map(json.loads, log)}
        deadline, ask = time.monotonic() + arguments.seconds, None
        for case in cases:
            if case.id not in results and (started := time.monotonic()) < deadline:
                ask = ask or SETUPS[arguments.setup](arguments.setup, arguments)
                verdict = fault(case, *ask(case))
                results[case.id] = {"id": case.id, "category": case.category, "right": verdict is None}
                print(json.dumps(results[case.id]), file=log, flush=True)
                print(f"{case.id} ({time.monotonic() - started:.0f} s): {verdict or 'right'}", flush=True)
    if done := [results[case.id] for case in cases if case.id in results]:
        table(done)


if __name__ == "__main__":
    main()
