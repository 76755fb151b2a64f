"""An MCP server, with its credentials, belongs to the projects that it lists."""

import json

import yaml

from tests.support.in_process_controller import ok, open_fleet, task

LEDGER = {"command": ["ledger"], "env": {"KEY": "made-up-ledger-key"}}
BATCH = {"name": "b", "tasks": [task(tools=["mcp:ledger"])] * 2}


async def test_a_server_is_refused_to_other_projects_at_submission_and_at_the_claim(tmp_path):
    def office_with(server):
        (file := tmp_path / "mcp.json").write_text(json.dumps({"ledger": server}))
        return open_fleet(tmp_path, f"sqlite:///{tmp_path}/store.db", mcp_file=file)

    async with office_with(LEDGER) as fleet:
        refusal = await (await fleet.token("sales", "submit")).post("/v1/batches", json=BATCH)
        assert refusal.status_code == 422
        line = yaml.safe_load(refusal.json()["detail"].partition("controller: ")[2])
        assert line == {"projects": ["default", "sales"]}

    async with office_with(LEDGER | line) as fleet:
        ok(await (await fleet.token("sales", "admin")).post("/v1/batches", json=BATCH))
        given = (await fleet.claim()).claim["mcp_servers"]["ledger"]
        assert given["env"] == LEDGER["env"] and "projects" not in given

    async with office_with(LEDGER | {"projects": ["finance"]}) as fleet:
        assert (await fleet.http.post("/v1/batches", json=BATCH)).status_code == 422
        pod = await fleet.pod()
        answer = ok(await pod.post("/pod/claim", json={"task": await fleet.next_task()}))
        assert answer["claim"] is None and '["finance", "sales"]' in answer["refusal"]
