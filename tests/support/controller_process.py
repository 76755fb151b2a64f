"""A real controller, as a program of its own."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import httpx2

from tests.support.services import free_port

TOKEN = "made-up-operator-token"


class Controller:
    """Each keyword is a setting: `lease_s=2` sets DESKFLEET_LEASE_S. It starts no pods unless told.

    `start` after `kill` or `stop` brings it back on the same port and data.
    """

    def __init__(self, folder, env=None, command=None, **settings):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        defaults = {"data_dir": self.folder, "port": free_port(), "token": TOKEN, "max_pods": 0}
        self.settings = defaults | settings
        self.env = env or {}
        self.command = command or [sys.executable, "-m", "controller"]
        self.token = self.settings["token"]
        self.url = f"http://127.0.0.1:{self.settings['port']}"
        self.log = self.folder / f"controller-{self.settings['port']}.log"
        self.http = self.client(self.token)
        self.process = None

    def client(self, token):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx2.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False)

    def start(self):
        given = {name: value for name, value in self.settings.items() if value is not None}
        env = {k: v for k, v in os.environ.items() if not k.startswith(("ANTHROPIC_", "AWS_"))}
        env |= {f"DESKFLEET_{name.upper()}": str(value) for name, value in given.items()} | self.env
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command,
                env=env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
        line = self.process.stdout.readline()
        assert line, f"the controller did not start:\n{self.log.read_text()}"
        self.announced = json.loads(line)

    def kill(self):
        self.process.kill()
        self._reap()

    def stop(self):
        """Two signals, so that it interrupts its busy pods and does not wait for them."""
        self.process.terminate()
        self.process.send_signal(signal.SIGINT)
        try:
            self.process.wait(60)
        finally:
            self.kill()

    def _reap(self):
        self.process.wait()
        self.process.stdin.close()
        self.process.stdout.close()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self.http.close()
