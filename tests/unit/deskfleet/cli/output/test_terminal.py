from deskfleet.cli.output.progress import result_line
from deskfleet.cli.output.terminal import show, show_table
from deskfleet.schema.result import Result, Status


def test_foreign_text_is_neither_markup_nor_an_escape(capsys):
    text = "[/bold] :smile: \x1b]0;x\x07 \x9b2J \u202e\r"
    show(result_line(Result(batch="b", id="1", status=Status.SUCCEEDED, answer=text + ".")))
    show_table(["a"], [[text + "."]])
    assert capsys.readouterr().out.count("[/bold] :smile: \\x1b]0;x\\x07 \\x9b2J \\u202e\\r.") == 2
