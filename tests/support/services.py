"""PostgreSQL, PgBouncer and RabbitMQ on free loopback ports, from Debian's packages."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, what, seconds=60, every=0.05):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(every)
    return value


def listens(port) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Server:
    """A program in a process group and a folder of its own. `start` also follows `kill`.

    A `folder` that is given is kept, so that a later server can go on with its data.
    """

    def __init__(self, prefix, folder=None, port=None):
        self.port = port or free_port()
        self.is_kept = folder is not None
        self.folder = folder or Path(tempfile.mkdtemp(prefix=prefix))
        self.folder.mkdir(exist_ok=True)
        self.process = None

    def spawn(self, command, **options):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, stdout=log, stderr=log, start_new_session=True, **options
            )

    def wait_for(self, condition):
        def up():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            return condition()

        wait_until(up, type(self).__name__, seconds=180)

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def __enter__(self):
        with ExitStack() as unless_started:
            unless_started.push(self)
            self.start()
            unless_started.pop_all()
        return self

    def __exit__(self, *_):
        self.kill()
        if not self.is_kept:
            shutil.rmtree(self.folder, ignore_errors=True)


class Postgres(Server):
    def __init__(self, *settings, env=None, **place):
        super().__init__("deskfleet-postgres-", **place)
        self.settings = settings
        self.env = os.environ | (env or {})
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        assert found, "PostgreSQL is not installed: run scripts/setup --dev"
        self.bin = found[-1].parent
        # PostgreSQL refuses to run as root.
        self.user = {"user": "nobody"} if os.geteuid() == 0 else {}
        if self.user:
            shutil.chown(self.folder, "nobody")
        if (self.folder / "data").exists():
            return
        subprocess.run(
            [
                self.bin / "initdb",
                "-D",
                "data",
                "-U",
                "postgres",
                "-A",
                "trust",
                "-N",
                "-E",
                "UTF8",
            ],
            cwd=self.folder,
            check=True,
            capture_output=True,
            env={"LC_ALL": "C.UTF-8"},
            **self.user,
        )

    def start(self):
        options = ["listen_addresses=127.0.0.1", "unix_socket_directories=", *self.settings]
        flags = [f"--{option}" for option in options]
        command = [self.bin / "postgres", "-D", "data", "-p", str(self.port), *flags]
        self.spawn(command, env=self.env, **self.user)
        ready = [self.bin / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port)]
        self.wait_for(lambda: subprocess.run([*ready, "-U", "postgres"]).returncode == 0)

    def kill(self):
        # Its workers have groups of their own. SIGQUIT ends them all, as a crash would.
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def url(self, name="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"

    def new_database(self, copy_of="template1") -> str:
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            # The default writes every page to the log too, which costs a third more.
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {copy_of} STRATEGY FILE_COPY")
        return self.url(name)

    def drop_database(self, url):
        """Hundreds of them take up to a minute to delete once they have reached the disk."""
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


class PgBouncer(Server):
    """In transaction mode, with fewer sessions than one controller has connections."""

    _PROGRAM = Path("/usr/sbin/pgbouncer")

    def __init__(self, postgres):
        super().__init__("deskfleet-pgbouncer-")
        assert self._PROGRAM.exists(), "PgBouncer is not installed: run scripts/setup --dev"
        self.postgres = postgres
        self.folder.chmod(0o755)
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=postgres\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 3\n"
            # So that a connection really does get another session each time.
            "server_round_robin = 1\n"
        )

    def start(self):
        self.spawn([self._PROGRAM, "pgbouncer.ini"], **self.postgres.user)
        self.wait_for(lambda: listens(self.port))

    def new_database(self) -> str:
        return self.postgres.new_database().replace(f":{self.postgres.port}/", f":{self.port}/")


class RabbitMQ(Server):
    _PROGRAM = Path("/usr/lib/rabbitmq/bin/rabbitmq-server")

    def __init__(self, **place):
        super().__init__("deskfleet-rabbitmq-", **place)
        assert self._PROGRAM.exists(), "RabbitMQ is not installed: run scripts/setup --dev"
        self.url = f"amqp://guest:guest@127.0.0.1:{self.port}/"
        self.epmd_port, self.node_port = free_port(), free_port()
        # Erlang would start its port mapper as a daemon that outlives the test.
        self.epmd = subprocess.Popen(
            ["epmd", "-address", "127.0.0.1", "-port", str(self.epmd_port)]
        )
        (self.folder / "plugins").write_text("[].")
        (self.folder / "env").write_text("")
        (self.folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = 127.0.0.1:{self.port}\n"
            "distribution.listener.interface = 127.0.0.1\n"
        )

    def start(self):
        env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "LANG": "C.UTF-8",
            "ERL_EPMD_PORT": str(self.epmd_port),
            "RABBITMQ_NODENAME": f"test{self.port}@localhost",
            "RABBITMQ_DIST_PORT": str(self.node_port),
            "RABBITMQ_CONF_ENV_FILE": str(self.folder / "env"),
            "RABBITMQ_CONFIG_FILE": str(self.folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "data"),
            "RABBITMQ_LOG_BASE": str(self.folder / "logs"),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+sbwt none +sbwtdcpu none +sbwtdio none"
            " -start_epmd false",
        }
        self.spawn([self._PROGRAM], env=env, stdin=subprocess.DEVNULL)
        self.wait_for(lambda: listens(self.port))

    def lose_data(self):
        shutil.rmtree(self.folder / "data")

    def __exit__(self, *_):
        super().__exit__()
        self.epmd.kill()
        self.epmd.wait()


@pytest.fixture(scope="session")
def postgres():
    with Postgres("fsync=off") as server:
        yield server


@pytest.fixture(scope="session")
def rabbitmq():
    with RabbitMQ() as server:
        yield server
