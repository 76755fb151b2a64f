import pytest

from agent_pod.desktop.editor import Editor
from agent_pod.desktop_protocol.interface import ActionError, Edit
from tests.support.pdfs import pdf


def view(folder, content):
    (folder / "file").write_bytes(content)
    return Editor(folder).apply(Edit(command="view", path="file"))


def test_a_page_with_no_text_is_named(tmp_path):
    assert [line.partition("\t")[2] for line in view(tmp_path, pdf("Total", "")).splitlines()] == [
        "[Page 1]",
        "Total",
        "[Page 2 has no text, so it may be a scan.]",
    ]


@pytest.mark.parametrize(
    ("content", "words"),
    [(pdf(""), "scan"), (pdf("Total", encrypted=True), "password"), (b"%PDF-1.4\n", "damaged")],
    ids=["scan", "encrypted", "damaged"],
)
def test_a_pdf_that_gives_no_text_says_why(tmp_path, content, words):
    with pytest.raises(ActionError, match=words):
        view(tmp_path, content)
