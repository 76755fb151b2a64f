"""Reading jobs over HTTP."""

import json

from controller.store import queries
from tests.support.in_process_controller import ok


def store(tx, name, *definitions):
    job = queries.jobs.add(
        tx, "default", name=name, version=len(definitions), hours=[], column_sets=[]
    )
    for number, definition in enumerate(definitions, 1):
        queries.jobs.add_version(tx, job.key, number, json.dumps(definition))


async def test_named_jobs_are_listed_by_name_a_page_at_a_time(fleet):
    for name in ("c", None, "a", "b"):
        await fleet.database.write(store, name, {"instruction": "One."}, {"instruction": "Two."})
    first = ok(await fleet.http.get("/v1/jobs?limit=2"))
    rest = ok(await fleet.http.get(f"/v1/jobs?limit=2&after={first['next']}"))
    assert [job["name"] for job in first["jobs"] + rest["jobs"]] == ["a", "b", "c"]
    assert rest["next"] is None
    old = ok(await fleet.http.get("/v1/jobs/a?version=1"))
    assert old["definition"] == {"instruction": "One."}
    assert [version["number"] for version in old["versions"]] == [2, 1]
