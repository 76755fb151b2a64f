"""An MCP server, with its credentials, belongs to the projects that it lists."""

import json

import yaml

from tests.support.in_process_controller import ok, open_office, task

LEDGER = {"command": ["ledger"], "env": {"KEY": "made-up-ledger-key"}}
BATCH = {"name": "b", "tasks": [task(tools=["mcp:ledger"])] * 2}


async def test_a_server_is_refused_to_other_projects_at_submission_and_at_the_claim(tmp_path):
    def office_with(server):
        (file := tmp_path / "mcp.json").write_text(json.dumps({"ledger": server}))
        return open_office(tmp_path, f"sqlite:///{tmp_path}/store.db", mcp_file=file)

    async with office_with(LEDGER) as office:
        refusal = await (await office.token("sales", "submit")).post("/v1/batches", json=BATCH)
        assert refusal.status_code == 422
        line = yaml.safe_load(refusal.json()["detail"].partition("controller: ")[2])
        assert line == {"projects": ["default", "sales"]}

    async with office_with(LEDGER | line) as office:
        ok(await (await office.token("sales", "admin")).post("/v1/batches", json=BATCH))
        given = (await office.claim()).claim["mcp_servers"]["ledger"]
        assert given["env"] == LEDGER["env"] and "projects" not in given

    async with office_with(LEDGER | {"projects": ["finance"]}) as office:
        assert (await office.http.post("/v1/batches", json=BATCH)).status_code == 422
        pod = await office.pod()
        answer = ok(await pod.post("/pod/claim", json={"task": await office.next_task()}))
        assert answer["claim"] is None and '["finance", "sales"]' in answer["refusal"]
