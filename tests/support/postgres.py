"""A real PostgreSQL server on a loopback port, in a temporary folder."""

import atexit
import glob
import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import psycopg

PASSWORD = "only-for-this-test-server"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def find_programs():
    """The folder that holds initdb and postgres, or None. Debian keeps them off the PATH."""
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


class Postgres:
    def __init__(self, **settings):
        self.programs, self.port, self.settings = find_programs(), free_port(), settings
        self.folder = Path(tempfile.mkdtemp(prefix="toolbind-postgres-"))
        self.process, self.user, self.numbers = None, {}, itertools.count()
        (self.folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            self.user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self.folder, self.folder / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        options = ["-D", "data", "-U", "toolbind", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8"]
        command = [self.programs / "initdb", *options, "--no-locale", "--no-sync"]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True, **self.user)
        self.start()

    def url(self, name="postgres"):
        return f"postgresql://toolbind:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        name = f"test_{next(self.numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        settings = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": "", **self.settings}
        command = [self.programs / "postgres", "-D", "data", *(f"--{key}={value}" for key, value in settings.items())]
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log, **self.user)
        wait_for_connection(self.url(), self.process, self.folder)

    def stop(self):
        """An immediate shutdown: no checkpoint and no goodbye, so the next start recovers as from a crash."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()


@contextmanager
def behind_pgbouncer(server, url):
    """The URL of the same database through a real PgBouncer in transaction mode, with two server connections."""
    program = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")
    if not program:
        import pytest

        pytest.skip("PgBouncer is not installed")
    port = free_port()
    (server.folder / f"users-{port}").write_text(f'"toolbind" "{PASSWORD}"\n')
    (server.folder / f"{port}.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={server.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\npool_mode = transaction\n"
        f"default_pool_size = 2\nserver_round_robin = 1\nauth_type = scram-sha-256\nauth_file = users-{port}\n"
    )
    pooled = url.replace(f":{server.port}/", f":{port}/")
    with open(server.folder / "log", "ab") as log:
        process = subprocess.Popen([program, f"{port}.ini"], cwd=server.folder, stdout=log, stderr=log, **server.user)
    try:
        wait_for_connection(pooled, process, server.folder)
        yield pooled
    finally:
        process.terminate()
        process.wait()


def wait_for_connection(url, process, folder):
    deadline = time.monotonic() + 60
    while True:
        try:
            return psycopg.connect(url).close()
        except psycopg.OperationalError:
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{process.args[0]} did not start:\n{(folder / 'log').read_text()}") from None
            time.sleep(0.05)


def need_postgres():
    if not find_programs():
        import pytest

        pytest.skip("PostgreSQL (initdb and postgres) is not on the PATH")


@cache
def _shared_server():
    server = Postgres(max_connections=300)
    atexit.register(server.close)
    return server


def new_database():
    """The URL of an empty database, on a server that lasts as long as this process."""
    need_postgres()
    return _shared_server().new_database()
