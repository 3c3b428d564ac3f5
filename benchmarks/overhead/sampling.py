"""Starts the mock server and the workers, and takes their samples in turn."""

import ast
import os
import resource
import select
import statistics
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import NamedTuple

from overhead.rows import PEERS

BENCHMARKS = Path(__file__).resolve().parents[1]
TIMEOUT_SECONDS = 600
# Workers inherit no keys, proxies or tracing settings.
ENVIRONMENT = {
    "PATH": os.defpath,
    "LANG": "C.UTF-8",
    "AGNO_TELEMETRY": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
}


class WorkerError(Exception):
    """A contestant crashed, hung or gave a wrong answer."""


def allow_many_sockets():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 16_384), most))


@contextmanager
def mock_server(*arguments):
    command = [sys.executable, "-m", "overhead.mock_openai", *arguments]
    with subprocess.Popen(command, cwd=BENCHMARKS, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield int(server.stdout.readline())
        finally:
            server.terminate()


class Way(NamedTuple):
    """To the mock."""

    port: int
    variables: dict


@contextmanager
def ways_to_the_mock():
    """By name: plain HTTP, TLS, and TLS through a proxy. The certificate is made with `openssl`."""
    with TemporaryDirectory() as folder:
        certificate, key = f"{folder}/certificate.pem", f"{folder}/key.pem"
        subject = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
        request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate, *subject]
        subprocess.run(["openssl", *request], check=True, capture_output=True)
        with mock_server() as plain, mock_server(certificate, key) as secure, mock_server("proxy") as proxy:
            tls = {"BENCH_ORIGIN": "https://127.0.0.1", "SSL_CERT_FILE": certificate}
            yield {
                "plain": Way(plain, {"BENCH_SCRATCH": folder}),
                "tls": Way(secure, tls),
                "proxy": Way(secure, {**tls, "HTTPS_PROXY": f"http://127.0.0.1:{proxy}"}),
            }


class Worker:
    """A process that starts with its first sample, and sleeps between samples."""

    def __init__(self, python, contestant, job, size, port, profile_file="", variables=None):
        self.environment = {**ENVIRONMENT, **(variables or {})}
        self.contestant = contestant
        self.command = [python, "-m", "overhead.worker", contestant, job, str(size), str(port), profile_file]
        self.process = None

    def sample(self):
        """The next sample, or `None` if the contestant has no API for the job."""
        if self.process is None:
            self.log = TemporaryFile("w+")  # noqa: SIM115 (`close` closes it)
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self.log}
            self.process = subprocess.Popen(self.command, cwd=BENCHMARKS, env=self.environment, bufsize=0, **pipes)
        with suppress(BrokenPipeError):
            self.process.stdin.write(b"\n")
        if not select.select([self.process.stdout], [], [], TIMEOUT_SECONDS)[0]:
            self.process.kill()
            raise WorkerError(f"{self.contestant} gave no result in {TIMEOUT_SECONDS} s.")
        if reply := self.process.stdout.readline():
            return ast.literal_eval(reply.decode())
        self.log.seek(0)
        raise WorkerError(f"{self.contestant} failed:\n{self.log.read()[-3000:]}")

    def close(self):
        if self.process:
            with self.process, self.log:
                self.process = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def interleave(workers, rounds, fresh=False, heavy=False):
    """Each worker's median figures. All take one sample before any takes its next, so that noise hits them alike."""
    taken = {name: [] for name in workers}
    running = list(workers)
    with ExitStack() as stack:
        for worker in workers.values():
            stack.enter_context(worker)
        for _ in range(rounds):
            for name in running:
                if sample := workers[name].sample():
                    taken[name].append(sample)
                if fresh:
                    workers[name].close()
            running = [name for name in running if taken[name]]
            if heavy:
                peers = sorted((name for name in running if name in PEERS), key=lambda name: taken[name][0]["cpu"])
                running = [name for name in running if name not in peers[2:]]
    return {name: medians(samples) for name, samples in taken.items() if samples}


def medians(samples):
    """With all the samples' figures under "all"."""
    figures = {key: [sample[key] for sample in samples] for key in samples[0]}
    return {**{key: statistics.median(values) for key, values in figures.items()}, "all": figures}
