"""Which of an owner's commands pass. Bash is real, and `big` stands for a large page."""

import subprocess

import pytest

from agent_pod.desktop.shell.strict_mode import strict_script, with_failure
from agent_pod.desktop_protocol.interface import ActionError, CommandOutput

TOOLS = {
    "big": "echo found; seq 300000",
    # Like curl, it ignores SIGPIPE and has a status of its own for a broken pipe.
    "page": "trap '' PIPE; echo found; seq 300000 2>/dev/null || exit 23",
    "down": "echo 'error 500' >&2; exit 22",
}


@pytest.fixture
def run(tmp_path):
    for name, script in TOOLS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    def run(command):
        failures = tmp_path / "failures"
        failures.write_text("")
        script = strict_script(command.encode(), str(failures))
        done = subprocess.run(
            ["/bin/bash", "-c", 'eval "$1"', "bash", script],
            cwd=tmp_path,
            env={"PATH": f"{tmp_path}:/usr/bin:/bin"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        output = CommandOutput(text=done.stdout, status=done.returncode)
        return with_failure(output, failures.read_bytes())

    return run


@pytest.mark.parametrize(
    ("command", "status", "line"),
    [
        ("false", 1, None),
        ("false\ntrue", 1, 1),
        ("true\n\n# why\ndown\ntrue\n", 22, 4),
        ("down; true", 22, 1),
        ("down | awk '{ if ($1 > 9) exit 1 }'", 22, 1),
        ("down |& cat", 22, 1),
        ("down > out && grep -q x out\ntrue", 22, 1),
        ("false && true # why\ntrue", 1, 1),
        ("! big | grep -q found\ntrue", 1, 1),
        ("! page | grep -q found", 1, None),
        ("! down | grep -q found", 22, None),
        ('test -z "$(down)"', 22, 1),
        ('test -z "$(down)"; exit 0', 22, 1),
        ("export X=$(down; true)", 22, 1),
        ("diff <(down) <(down)", 22, 1),
        ("for n in 1 2; do test $n = 2; done", 1, None),
        ("f() { false; true; }\nf", 1, None),
        ("page | grep -q missing", 1, None),
        ("echo error | grep -q error && exit 3\ntrue", 3, None),
        ("no-such-program | cat", 127, 1),
    ],
)
def test_a_command_that_fails_unhandled_fails_the_whole(run, command, status, line):
    output = run(command)
    assert (output.status, output.failed_line) == (status, line), output.text


@pytest.mark.parametrize(
    "command",
    [
        "page | grep -q found",
        "big | grep -q found && page | head -1 | grep -qx found",
        "page | tr a-z A-Z | awk '/FOUND/ { exit }'",
        "if page | grep -q found; then true; else false; fi",
        'test "$(page | head -1)" = found',
        "page |\n  grep -q found",
        "page \\\n  | grep -q found \\\n  && true",
        "! page | grep -q missing\ntrue",
        "! echo a | grep b | grep -q c",
        "! down",
        "down || true\ntrue",
        "x=$(down) || x=none",
        'test "$(down || true)" = ""',
        "if down; then false; fi",
        "until true; do false; done",
        "echo fine | grep -q error && exit 1\ntrue",
        "echo fine | grep -q error && { echo bad; exit 1; }; true",
        "set +e\ndown\ntest $? = 22",
        "set +e; down | cat; test ${PIPESTATUS[0]}${PIPESTATUS[1]} = 220",
        "sleep 0 &\nwait;",
    ],
)
def test_a_handled_failure_and_a_reader_that_leaves_early_pass(run, command):
    output = run(command)
    assert output.status == 0, output.text


@pytest.mark.parametrize(
    "command",
    [
        """echo 'a|b;c' "d|e;f" g\\|h\\; $'i|\\'j' # k|l; m""",
        "cat <<EOF | tr a b\na|a;\nEOF\necho end",
        "cat <<'EOF'; echo after\n| ; $(\nEOF",
        "case b in a|b) echo one;; *) echo two;; esac",
        "x='a|b'; echo ${x%%|*} ${x//|/,} $((1|2)) `echo a | tr a b`",
        "[[ '_relay' =~ ^(a|b)$ ]] || echo no; [[ b =~ a|b ]] && echo yes",
        "echo a >| out; cat out; find . -name out -exec echo {} \\;",
        "a=(1\n2); for ((i = 0; i < 2; i++)); do echo ${a[i]}; done",
        "printf 'a\\nb\\n' | while read -r l; do echo $l | tr a-z A-Z; done",
        "echo 'é\n|'\necho $?",
    ],
)
def test_the_rewritten_command_prints_what_the_original_does(run, command, tmp_path):
    plain = subprocess.run(["bash", "-c", command], cwd=tmp_path, capture_output=True, text=True)
    assert plain.stdout
    assert run(command) == CommandOutput(text=plain.stdout, status=0)


def test_a_command_that_bash_cannot_read_runs_in_no_part(run, tmp_path):
    with pytest.raises(ActionError, match="line 3: syntax error"):
        run("touch begun\nif true; then")
    assert not (tmp_path / "begun").exists()
