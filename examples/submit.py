"""Submits tasks to the fleet at DESKFLEET_URL, and saves what each one makes.

Start a fleet with `deskfleet serve`, set DESKFLEET_TOKEN, and run `python examples/submit.py`.
"""

from deskfleet import Client, Task

tasks = [
    Task(
        id=f"{year}",
        instruction=f"Write the date of every Monday in January {year} to mondays.txt.",
        check="test -s mondays.txt",
        collect=["mondays.txt"],
        allow_hosts=[],
    )
    for year in (2027, 2028)
]

with Client() as fleet:
    fleet.submit(tasks, name="mondays", max_cost_usd=2)
    for result in fleet.results("mondays"):
        files = fleet.download("mondays", result.id, f"mondays/{result.id}")
        print(result.id, result.status, f"${result.cost_usd:.4f}", *files)
