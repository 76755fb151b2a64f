"""What a run keeps in its folder, beside its servers' data, so that it can be carried on."""

import random
import secrets
import shutil
from pathlib import Path

from pydantic import BaseModel

from tests.support.services import listens

SERVERS = ("postgres", "rabbitmq", "application", "stand-in", "fleet")
"""Each has a port, a folder and a cgroup."""
_FILE = "state.json"


class Sample(BaseModel):
    seconds: float
    rows: int
    cpu_s: float
    controller_mb: float


class RunState(BaseModel):
    rows: int
    seed: int
    name: str
    """In its cgroups' names."""
    ports: dict[str, int]
    empty_database_bytes: int | None = None
    """Known once every server has started for the first time."""
    starts: int = 0
    seconds: float = 0
    cpu_s: dict[str, float] = {}
    billed_usd: float = 0
    rounds_begun: int = 0
    rounds_sent: int = 0
    refused_files: list[str] = []
    faults: dict[int, bool] = {}
    """By their place in the plan, whether they bit. One that a kill cuts short comes again."""
    samples: list[Sample] = []

    def save(self, folder):
        with (folder / f"{_FILE}.new").open("w") as file:
            file.write(self.model_dump_json())
        Path(file.name).rename(folder / _FILE)


def open_state(folder, rows, seed):
    if not (folder / _FILE).exists():
        if any(folder.iterdir()):
            raise SystemExit(f"{folder} holds other files. Give a new folder.")
        # Below the ports that the kernel deals out, so that none is taken while its server is down.
        free = (port for port in random.sample(range(20_000, 32_000), 100) if not listens(port))
        ports = dict(zip(SERVERS, free, strict=False))
        RunState(rows=rows, seed=seed, name=secrets.token_hex(4), ports=ports).save(folder)
    state = RunState.model_validate_json((folder / _FILE).read_bytes())
    if (state.rows, state.seed) != (rows, seed):
        raise SystemExit(f"{folder} holds a run with --rows {state.rows} --seed {state.seed}.")
    return state


def remove_half_made(folder, state):
    """What a first start left, if it was cut short."""
    for name in SERVERS if state.empty_database_bytes is None else ():
        shutil.rmtree(folder / name, ignore_errors=True)
