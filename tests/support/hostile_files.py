"""Small files that claim to be huge, each with what reading it must give.

Run as a program, it reads those named on its command line under a cap on memory and on CPU time.
"""

import io
import json
import resource
import signal
import struct
import sys
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

MEMORY_BYTES = 300_000_000
CPU_S = 5
_SLOW_MACHINE = 4
"""A test must pass on a machine that is this many times slower. The benchmark holds to `CPU_S`."""
MIB = 2**20

_MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
_LINKS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_PACKAGE = "http://schemas.openxmlformats.org/package/2006"
_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml"
_ALL = "A3:XFD1048576"


@dataclass(frozen=True)
class Hostile:
    suffix: str
    make: Callable[[], bytes | str]
    expected: int | str
    """How many tasks it holds, or words of its refusal."""
    defaults: str | None = None

    def content(self):
        made = self.make()
        return made.encode() if isinstance(made, str) else made

    def gives(self, outcome):
        if isinstance(self.expected, int):
            return outcome == self.expected
        return self.expected in str(outcome)

    def write(self, folder, name):
        (path := Path(folder, name + self.suffix)).write_bytes(self.content())
        if self.defaults:
            Path(folder, f"{name}.defaults").write_text(self.defaults)
        return path


def cell(text, at=None):
    return f'<c{f" r={at!r}" if at else ""} t="inlineStr"><is><t>{text}</t></is></c>'


def _links(*targets):
    links = "".join(
        f'<Relationship Id="{kind}" Type="{_LINKS}/{kind}" Target="{target}"/>'
        for kind, target in targets
    )
    return f'<Relationships xmlns="{_PACKAGE}/relationships">{links}</Relationships>'


def workbook(
    rows="", *, before="", after="", strings="", styles="", book="", sheets=1, prolog="",
    linked=None, method=zipfile.ZIP_DEFLATED,
):  # fmt: skip
    """The column `name` with one row, and whatever XML is given for each place."""
    listed = "".join(
        f'<sheet name="S{n}" sheetId="{n + 1}" r:id="worksheet"/>' for n in range(sheets)
    )
    types = {"workbook": "sheet.main", "sharedStrings": "sharedStrings"}
    parts = {
        "[Content_Types].xml": f'<Types xmlns="{_PACKAGE}/content-types">'
        + "".join(
            f'<Override PartName="/xl/{part}.xml" ContentType="{_TYPE}.{kind}+xml"/>'
            for part, kind in types.items()
        )
        + "</Types>",
        "_rels/.rels": _links(("officeDocument", "xl/workbook.xml")),
        "xl/workbook.xml": f'<workbook {_MAIN} xmlns:r="{_LINKS}"><sheets>{listed}</sheets>'
        f"{book}</workbook>",
        "xl/_rels/workbook.xml.rels": _links(("worksheet", "sheet.xml")),
        "xl/sharedStrings.xml": f'<sst {_MAIN} count="2000000000" uniqueCount="2000000000">'
        f"{strings}</sst>",
        "xl/styles.xml": f"<styleSheet {_MAIN}>{styles}</styleSheet>",
        "xl/sheet.xml": f"{prolog}<worksheet {_MAIN}>{before}<sheetData><row>{cell('name')}</row>"
        f"<row>{cell('Bo')}</row>{rows}</sheetData>{after}</worksheet>",
    }
    if linked:
        kind, parts["xl/linked.xml"] = linked
        parts["xl/_rels/sheet.xml.rels"] = _links((kind, "linked.xml"))
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return file.getvalue()


def _claiming_size(data, size):
    """The sheet is the archive's last member."""
    at = data.rindex(b"PK\x01\x02") + 24
    return data[:at] + struct.pack("<I", size) + data[at + 4 :]


def _merged(*ranges):
    return "<mergeCells>" + "".join(f'<mergeCell ref="{r}"/>' for r in ranges) + "</mergeCells>"


def _formatted(code, rows, different=1):
    styles = (
        f'<numFmts><numFmt numFmtId="164" formatCode="{code}"/></numFmts>'
        '<cellXfs><xf numFmtId="164"/></cellXfs>'
    )
    cells = (f"<row><c><v>{1 + n % different}</v></c></row>" for n in range(rows))
    return workbook("".join(cells), styles=styles)


def _entities():
    nested = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    return workbook(
        f"<row>{cell('&e9;')}</row>", prolog=f'<!DOCTYPE worksheet [<!ENTITY e0 "ha">{nested}]>'
    )


def _shared(text, rows, columns=1):
    row = "<row>" + '<c t="s"><v>0</v></c>' * columns + "</row>"
    return workbook(row * rows, strings=f"<si><t>{text}</t></si>")


def _xlsx(make, expected):
    return Hostile(".xlsx", make, expected, "instruction: Add {name}")


def _yaml(make, expected):
    return Hostile(".yaml", make, expected)


def _csv(rows, expected, **fields):
    defaults = json.dumps({"instruction": "Add {name}"} | fields, ensure_ascii=False)
    return Hostile(
        ".csv", lambda: "name\n" + "".join(f"{row}\n" for row in rows), expected, defaults
    )


def _aliased(text, times, others=""):
    return f'- instruction: &a "{text}"\n' + f"- instruction: *a\n{others}" * times


def _laughs(first, next_from):
    return f"- &a0 {first}\n" + "".join(f"- &a{n + 1} {next_from(f'*a{n}')}\n" for n in range(30))


def _with_defaults(count, **defaults):
    return json.dumps({"defaults": {"instruction": "a"} | defaults, "tasks": [{}] * count})


_TEXT, _VALUES, _TIME, _WORK = "MiB of text", "values", "s of work", "the limit for a file of"
_LONG = "x" * 98_000
_NUMBERS = "".join(f"<c><v>{n}</v></c>" for n in range(1100))
_ROW_3 = f"<row>{cell('Li')}</row>"

FILES = {
    "dimension": _xlsx(lambda: workbook(before='<dimension ref="A1:XFD1048576"/>'), 1),
    "columns": _xlsx(
        lambda: workbook(before="<cols>" + '<col min="1" max="2000000000"/>' * 999 + "</cols>"), 1
    ),
    "last-row": _xlsx(lambda: workbook(f'<row r="1048576">{cell("Li")}</row>'), 2),
    "row-past-the-last": _xlsx(
        lambda: workbook(f'<row r="2000000000">{cell("Li")}</row>'), "no row 2000000000"
    ),
    "last-cell-empty": _xlsx(lambda: workbook('<row><c r="XFD1048576" s="0"/></row>'), 1),
    "last-column": _xlsx(
        lambda: workbook(f"<row>{cell('Li')}{cell('x', 'XFD3')}</row>" + _ROW_3 * 20_000),
        "with 16,384 columns",
    ),
    "cells-past-the-last-column": _xlsx(
        lambda: workbook("<row>" + "<c/>" * 50_000 + cell("x") + "</row>"), "no column"
    ),
    "merged-empty": _xlsx(lambda: workbook(after=_merged(_ALL)), 1),
    "merged-value": _xlsx(lambda: workbook(_ROW_3, after=_merged(_ALL)), f"merged cells {_ALL}"),
    "merged-rows": _xlsx(lambda: workbook(_ROW_3, after=_merged("A3:A240000")), _WORK),
    "merged-often": _xlsx(
        lambda: workbook(_ROW_3 * 9000, after=_merged(*["B3:C9000"] * 9000)), "merged cells B3"
    ),
    "hyperlink": _xlsx(
        lambda: workbook(after=f'<hyperlinks><hyperlink ref="{_ALL}" location="A1"/></hyperlinks>'),
        1,
    ),
    "rules": _xlsx(
        lambda: workbook(
            after=f'<autoFilter ref="{_ALL}"/><conditionalFormatting sqref="{_ALL}"/>'
            f'<dataValidations count="999999999"><dataValidation sqref="{_ALL}"/></dataValidations>'
        ),
        1,
    ),
    "array-formula": _xlsx(
        lambda: workbook(f'<row><c><f t="array" ref="{_ALL}">1</f><v>1</v></c></row>'), 2
    ),
    "defined-name": _xlsx(
        lambda: workbook(
            book='<definedNames><definedName name="_xlnm.Print_Area" localSheetId="0">'
            + "S0!$A$1:$XFD$1048576," * 20_000
            + "</definedName></definedNames>"
        ),
        1,
    ),
    "comment": _xlsx(
        lambda: workbook(
            linked=(
                "comments",
                f"<comments {_MAIN}><authors><author/></authors><commentList>"
                f'<comment ref="{_ALL}" authorId="0"><text/></comment></commentList></comments>',
            )
        ),
        1,
    ),
    "drawing": _xlsx(lambda: workbook(linked=("drawing", "<a>" + "<b/>" * 5_000_000 + "</a>")), 1),
    "pivot-cache": _xlsx(
        lambda: workbook(linked=("pivotTable", "<a>" + "<r/>" * 5_000_000 + "</a>")), 1
    ),
    "many-strings": _xlsx(lambda: workbook(strings="<si/>" * 2_000_000), "sharedStrings.xml"),
    "long-string": _xlsx(lambda: _shared("x" * 20 * MIB, 1), "a text of over 1 MiB"),
    "string-in-runs": _xlsx(
        lambda: workbook(strings="<si>" + f"<r><t>{_LONG}😀</t></r>" * 200 + "</si>"), "over 1 MiB"
    ),
    "wide-strings": _xlsx(lambda: workbook(strings=f"<si><t>{_LONG}😀</t></si>" * 300), _TEXT),
    "string-in-many-rows": _xlsx(lambda: _shared(_LONG, 14_000), _TEXT),
    "string-in-many-columns": _xlsx(lambda: _shared(f" {_LONG}", 1, 16_000), _TEXT),
    "spaces-in-many-rows": _xlsx(lambda: _shared(" " * 98_000, 40_000), _TEXT),
    "many-styles": _xlsx(
        lambda: workbook(styles="<cellXfs>" + "<xf/>" * 2_000_000 + "</cellXfs>"), "styles.xml"
    ),
    "long-format": _xlsx(lambda: _formatted("0" * 900_000, 2000), "its number format is over"),
    "padding-format": _xlsx(lambda: _formatted("0" * 999, 200_000), _WORK),
    "slow-format": _xlsx(lambda: _formatted("0-" * 499, 20_000, 2000), _WORK),
    "fraction-format": _xlsx(
        lambda: workbook(
            "<row><c><v>0.123456789012345</v></c></row>",
            styles=f'<numFmts><numFmt numFmtId="0" formatCode="?/{"?" * 900}"/></numFmts>'
            "<cellXfs><xf/></cellXfs>",
        ),
        "cannot be applied",
    ),
    "many-array-formulas": _xlsx(
        lambda: workbook(f'<row><c><f t="array" ref="{_ALL}">1</f></c></row>' * 9000),
        "array formulas come to",
    ),
    "many-numbers": _xlsx(lambda: workbook(f"<row>{_NUMBERS}</row>" * 300), _WORK),
    "huge-number": _xlsx(
        lambda: workbook(f"<row><c><v>{'9' * 900_000}</v></c></row>"), "a number this long"
    ),
    "many-rows": _xlsx(lambda: workbook(_ROW_3 * 70_000), _WORK),
    "many-empty-rows": _xlsx(lambda: workbook("<row/>" * 2_000_000), "sheet.xml unpacks to"),
    "many-sheets": _xlsx(lambda: workbook(sheets=15_000), "its sheets come to"),
    "one-part-for-many-sheets": _xlsx(
        lambda: workbook(before=f"<a>{_LONG}</a>" * 20, sheets=1000), "sheet.xml unpacks to"
    ),
    "zip-bomb": _xlsx(lambda: workbook(after=f"<a>{_LONG}</a>" * 900), _TEXT),
    "zip-size-too-small": _xlsx(
        lambda: _claiming_size(workbook(after=" " * 20 * MIB), 500), "is damaged"
    ),
    "zip-size-too-large": _xlsx(lambda: _claiming_size(workbook(), 2**32 - 2), 1),
    "bzip2": _xlsx(lambda: workbook(method=zipfile.ZIP_BZIP2), "compressed in a way"),
    "entities": _xlsx(_entities, "has a DOCTYPE"),
    "deep-xml": _xlsx(lambda: workbook(after="<a>" * 2_000_000), "nested more than"),
    "long-tag": _xlsx(lambda: workbook(after=f'<a b="{"x" * 20 * MIB}"/>'), "a tag or a text"),
    "long-namespace": _xlsx(
        lambda: workbook(after=f'<a xmlns="{_LONG * 9}">{"<b/>" * 100_000}</a>'), 1
    ),
    "aliased-text": _yaml(lambda: _aliased(_LONG, 14_000), "aliases repeat more than"),
    "aliased-text-within-the-limit": _yaml(lambda: _aliased(_LONG, 670), 671),
    "aliased-wide-text": _yaml(lambda: _aliased(_LONG, 600, "  system: 😀\n"), _TEXT),
    "aliased-escapes": _yaml(lambda: _aliased("\\a" * 40_000, 1500), _TEXT),
    "aliased-task": _yaml(lambda: "[&a {instruction: a}" + ",*a" * 60_000 + "]", _WORK),
    "aliased-key": _yaml(
        lambda: f"- &a\n  instruction: a\n  row:\n    ? {_LONG}\n    : a\n" + "- *a\n" * 9000, _TEXT
    ),
    "aliased-mistakes": _yaml(
        lambda: (
            "instruction: a\nsecret_hosts:\n  A: &a ["
            + "[]," * 200
            + "]\n"
            + "".join(f"  A{n}: *a\n" for n in range(4900))
        ),
        "more than 100,000 values",
    ),
    "nested-aliases": _yaml(lambda: _laughs("[x]", lambda a: f"[{f'{a},' * 9}]"), _VALUES),
    "nested-merges": _yaml(
        lambda: _laughs("{a: b}", lambda a: f"{{<<: [{f'{a},' * 9}]}}"), _VALUES
    ),
    "many-merges": _yaml(
        lambda: (
            "instruction: a\nenv:\n  <<: [" + "".join(f"{{a{n}: b}}," for n in range(20_000)) + "]"
        ),
        "at most 1000 items",
    ),
    "own-alias": _yaml(lambda: "&a [*a]", "names no anchor"),
    "long-tag-prefix": _yaml(
        lambda: f"%TAG ! tag:yaml.org,2002:{_LONG}\n---\n[" + "!a b," * 20_000 + "]", "tags repeat"
    ),
    "deep-yaml": _yaml(lambda: "[" * 100_000, "nest"),
    "huge-integer": _yaml(lambda: f"instruction: a\nmax_steps: {'9' * 98_000}", "max_steps"),
    "huge-integer-in-schema": _yaml(
        lambda: f"instruction: a\noutput_schema: {{const: {'9' * 98_000}}}", "too many digits"
    ),
    "sexagesimal": _yaml(lambda: f"instruction: a\nmax_steps: 1{':59' * 30_000}", "max_steps"),
    "deep-json": Hostile(".json", lambda: "[" * 100_000, "nested more than"),
    "huge-json-integer": Hostile(".jsonl", lambda: f'{{"id": {"9" * 98_000}}}', "digits"),
    "wide-ranges": Hostile(
        ".json", lambda: _with_defaults(1, approve_when="[!-\uffff]" * 3000), "ranges of"
    ),
    "large-schema": Hostile(
        ".json", lambda: _with_defaults(1, output_schema={"allOf": [{}] * 20_000}), "2,000 values"
    ),
    "spaces-in-a-size": Hostile(
        ".json", lambda: _with_defaults(1, screen=f"1{' ' * 98_000}1"), "1280"
    ),
    "dashes-before-a-mistake": _yaml(lambda: "-" * 98_000 + ": b\n]: [: :", "not YAML"),
    "long-defaults": Hostile(".json", lambda: _with_defaults(14_000, system=_LONG), _TEXT),
    "many-defaults": Hostile(
        ".json", lambda: _with_defaults(14_000, env={f"A{n}": "" for n in range(1000)}), _WORK
    ),
    "scripts-to-look-for": Hostile(
        ".json",
        lambda: _with_defaults(
            300, check="sh a", files=[{"path": f"a.{n}", "text": ""} for n in range(200)]
        ),
        300,
    ),
    "long-template": _csv(range(14_000), _TEXT, instruction=_LONG + "{name}"),
    "long-template-within-the-limit": _csv(range(670), 670, instruction=_LONG + "{name}"),
    "upload-within-the-limits": _csv(range(18_000), 18_000, instruction="x" * 1700 + "{name}"),
    "cell-in-many-patterns": _csv(
        [_LONG], "in all", approve_when=[f"{n}{{name}}" for n in range(10)]
    ),
    "many-placeholders": _csv([_LONG], "would put over", instruction="{name}" * 5000),
    "placeholders-in-urls": _csv(
        [1], _WORK, instruction="http://a/" * 5000 + "|" + "{name}" * 9000
    ),
    "pattern-for-each-row": _csv(range(14_000), _TIME, approve_when="{name}" + "(a|b)" * 900),
    "long-header": Hostile(
        ".csv", lambda: f"name,{_LONG}\n" + "a\n" * 14_000, _TEXT, "instruction: Add {name}"
    ),
    "wide-header": Hostile(
        ".csv",
        lambda: "name" + "," * 50_000 + "\n" + "a\n" * 20_000,
        "with 50,001 columns",
        "instruction: Add {name}",
    ),
    "aliased-template": Hostile(
        ".csv",
        lambda: "name\n😀\n",
        _TEXT,
        f"instruction: &a '{{name}}{_LONG[:80_000]}'\ncollect: [{'*a,' * 800}]",
    ),
}


def _read_under_caps(paths):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    from deskfleet.taskfiles import ReadOptions, TaskFileError, allowance, read_defaults, read_tasks

    least_cpu_s = allowance._LEAST_CPU_S
    for path in paths:
        # The reader's own limit on time must not forestall the outcome that is under test.
        may_time_out = FILES[path.stem].expected in (_WORK, _TIME)
        allowance._LEAST_CPU_S = least_cpu_s * (1 if may_time_out else _SLOW_MACHINE)
        # Its signal ends the process. RLIMIT_CPU would round each file's share down to a second.
        signal.setitimer(signal.ITIMER_PROF, CPU_S * _SLOW_MACHINE)
        written = path.with_suffix(".defaults")
        try:
            defaults = read_defaults(written.read_bytes(), "defaults") if written.exists() else {}
            outcome = len(read_tasks(path.read_bytes(), path.name, ReadOptions(defaults)).tasks)
        except TaskFileError as error:
            outcome = str(error)
        print(json.dumps([path.stem, outcome]), flush=True)


if __name__ == "__main__":
    _read_under_caps(map(Path, sys.argv[1:]))
