"""Whether a scrape grows with the fleet's history, in time or in series.

Time: two stores hold 2,000 and a million steps, 20 to a finished task, and as many queued tasks as
finished ones. They are scraped alternately, 100 times each. The table gives the fastest and the
median scrape of each, and their ratios.

Series: 10,000 tasks pass through submission, claim, permit, report and ending. Each has its own id,
pod, error text, tool name, action name and value of a cost label, and every ten have their own
batch. The series are counted before any, after 100, and after all.
"""

import asyncio
import logging
import statistics
import tempfile
import time
from pathlib import Path

import structlog

from controller.metrics_export.scrape import scrape
from tests.support.in_process_controller import InProcessFleet
from tests.support.services import Postgres
from tests.support.stored_work import STEPS_A_TASK, store_work
from tests.support.varied_tasks import run_varied, scraped, total

STORED_STEPS = (2000, 1_000_000)
SCRAPES = 100
TASKS = 10_000


async def time_scrapes(folder: Path, name: str, urls: list[str]) -> None:
    offices = [InProcessFleet(folder, url) for url in urls]
    for fleet, steps in zip(offices, STORED_STEPS, strict=True):
        store_work(fleet.database, range(steps // STEPS_A_TASK))
    seconds: list[list[float]] = [[], []]
    for _ in range(SCRAPES):
        for fleet, taken in zip(offices, seconds, strict=True):
            began = time.perf_counter()
            await fleet.database.read(scrape, fleet.controller.rules)
            taken.append(time.perf_counter() - began)
    for word, choose in (("fastest", min), ("median", statistics.median)):
        few, many = (1000 * choose(taken) for taken in seconds)
        print(f"| {name}, {word} | {few:.1f} ms | {many:.1f} ms | {many / few:.2f} |", flush=True)
    for fleet in offices:
        fleet.database.close()


def count_series(folder: Path) -> None:
    fleet = InProcessFleet(folder, f"sqlite:///{folder}/varied.db", cost_labels=["ticket"])
    print("\n| Finished tasks | Series |\n|---|---|")
    for numbers in (range(0), range(100), range(100, TASKS)):
        run_varied(fleet, numbers)
        series = scraped(fleet)
        print(f"| {total(series, 'deskfleet_tasks_total'):,.0f} | {len(series):,} |", flush=True)
    fleet.database.close()


async def main() -> None:
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        few, many = STORED_STEPS
        print(f"| Store | Scrape with {few:,} steps | With {many:,} | Ratio |\n|---|---|---|---|")
        await time_scrapes(folder, "SQLite", [f"sqlite:///{folder}/{n}.db" for n in STORED_STEPS])
        with Postgres() as postgres:
            await time_scrapes(folder, "PostgreSQL", [postgres.new_database() for _ in range(2)])
        count_series(folder)


if __name__ == "__main__":
    asyncio.run(main())
