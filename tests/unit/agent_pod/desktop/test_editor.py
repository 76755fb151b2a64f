import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_pod.desktop.editor import VIEW_CHARS, Editor, replace
from agent_pod.desktop_protocol.interface import ActionError, Edit


@pytest.fixture
def edit(tmp_path):
    editor = Editor(tmp_path)
    return lambda command, path="f", **rest: editor.apply(Edit(command=command, path=path, **rest))


@pytest.fixture
def file(tmp_path):
    return tmp_path / "f"


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a:\n\tcc x\nb:\n\tcc y\n", "x", "z", b"a:\n\tcc z\nb:\n\tcc y\n"),
        (b"a\r\nb\r\nc\r\n", "a\nb", "1\n2\n3", b"1\r\n2\r\n3\r\nc\r\n"),
        (b"a\r\nb", "b", "1\n2", b"a\r\n1\r\n2"),
        (b"a\r\nb", "\nb", "", b"a"),
        (b"a\r\nb\nc\r\n", "a\nb\nc", "a\nB\nc", b"a\r\nB\nc\r\n"),
        (b"a\rb\r", "a\nb", "1\n2", b"1\r2\r"),
        (b"a\r\nb", "a\r\n", "a\n", b"a\nb"),
        (b"caf\xe9 a\x0c\n", "a\x0c", "é", b"caf\xe9 \xc3\xa9\n"),
        (b"\xef\xbb\xbfa", "a", r"\1 \n", b"\xef\xbb\xbf\\1 \\n"),
        (b"a.*b", ".*", None, b"ab"),
    ],
)
def test_a_replacement_touches_nothing_else(edit, file, before, old, new, after):
    file.write_bytes(before)
    edit("str_replace", old_str=old, new_str=new)
    assert file.read_bytes() == after


@settings(derandomize=True, max_examples=100, deadline=None)
@given(*[st.text("ab\t \né\u2028", max_size=8)] * 4, st.sampled_from(["\n", "\r\n"]))
def test_an_edit_means_the_same_whatever_the_line_ending(before, old, new, after, ending):
    old = f"<{old}>"
    text = f"\n{before}{old}{after}".replace("\n", ending)
    assert replace(text, old, new)[0] == f"\n{before}{new}{after}".replace("\n", ending)


@pytest.mark.parametrize(
    ("before", "line", "text", "after"),
    [
        (b"a\nb\n", 0, "x", b"x\na\nb\n"),
        (b"a\nb\n", 1, "x\n", b"a\nx\nb\n"),
        (b"a\r\nb\r\n", 2, "x\ny", b"a\r\nb\r\nx\r\ny\r\n"),
        (b"a\r\nb", 2, "x", b"a\r\nb\r\nx"),
        (b"\xef\xbb\xbfa\n", 0, "x", b"\xef\xbb\xbfx\na\n"),
        (b"", 0, "x", b"x\n"),
    ],
)
@pytest.mark.parametrize("field", ["insert_text", "new_str"])
def test_inserted_lines_take_the_files_endings(edit, file, before, line, text, after, field):
    file.write_bytes(before)
    edit("insert", insert_line=line, **{field: text})
    assert file.read_bytes() == after


def test_rewriting_a_file_keeps_its_endings_and_mode(edit, file):
    file.write_bytes(b"a\r\n")
    file.chmod(0o750)
    edit("create", file_text="b\nc\n")
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"b\r\nc\r\n", 0o750)


def test_undo_walks_back_one_files_edits(edit, tmp_path):
    file = tmp_path / "new" / "f"
    edit("create", "~/new/f", file_text="a\n")
    edit("str_replace", str(file), old_str="a", new_str="b")
    edit("create", "other", file_text="kept")
    edit("undo_edit", "new/f")
    assert file.read_text() == "a\n"
    edit("undo_edit", "new/f")
    assert not file.exists() and (tmp_path / "other").exists()
    with pytest.raises(ActionError, match="no edit"):
        edit("undo_edit", "new/f")


def test_a_view_numbers_lines_as_insert_counts_them(edit, file):
    file.write_bytes(b"\xef\xbb\xbfa\x0cb\r\n\tc\xe9\nd\n")
    assert edit("view") == "     1\ta\x0cb\n     2\t\tc\\xe9\n     3\td"
    assert edit("view", view_range=(3, -1)) == edit("view", view_range=(3, 99)) == "     3\td"


def test_a_long_view_says_where_to_go_on(edit, file):
    file.write_text("x" * 100_000 + "\n" + "line\n" * 50_000)
    shown = edit("view")
    assert len(shown) < VIEW_CHARS + 100 and shown.endswith("to 50001 left out: use view_range.]")


def test_a_folder_is_listed_two_levels_deep(edit, tmp_path):
    for path in ("a/b/deep", ".hidden/x"):
        edit("create", path, file_text="")
    assert edit("view", "~").splitlines()[1:] == [f"{tmp_path}/a/", f"{tmp_path}/a/b/"]


@pytest.mark.parametrize(
    ("command", "inputs", "cause"),
    [
        ("str_replace", {"old_str": "z"}, "not in the file"),
        ("str_replace", {"old_str": "aa"}, r"more than once \(line 1\)"),
        ("str_replace", {"old_str": ""}, "empty"),
        ("str_replace", {}, "needs old_str"),
        ("insert", {"insert_line": 3, "insert_text": "x"}, "from 0 to 2"),
        ("insert", {"insert_line": -1, "insert_text": "x"}, "from 0 to 2"),
        ("create", {}, "needs file_text"),
        ("view", {"view_range": (2, 1)}, "lines 1 to 2"),
        ("view", {"path": "missing"}, "No such file"),
        ("view", {"path": "pipe"}, "not a regular file"),
        ("create", {"path": "pipe", "file_text": "x"}, "not a regular file"),
        ("view", {"path": "binary"}, "NUL"),
        ("view", {"path": "a\0b"}, "null"),
        ("view", {"path": "/proc/self/status"}, "/proc"),
    ],
)
def test_a_bad_edit_names_its_cause_and_changes_nothing(edit, file, command, inputs, cause):
    file.write_text("aaa\nb\n")
    os.mkfifo(file.with_name("pipe"))
    file.with_name("binary").write_bytes(b"\0")
    with pytest.raises(ActionError, match=cause):
        edit(command, **inputs)
    assert file.read_text() == "aaa\nb\n"
