"""The bytes of a screenshot, of a model's row and of a replayed row, against release 0.1.0.

`deskfleet run` does --rows rows on real desktops in each of three applications that we did not
write (`tests.support.routine_scenarios`). The stand-in does the first ones, and a routine the rest.

Every screenshot that was stored is then encoded again by this code, by that of 0.1.0, and in two
other exact ways. A time is the least CPU time of three tries. The `photo` is simulated: one of
those screenshots, mostly covered by smooth noise with grain.

A row's bytes are the mean over the rows that the model did alone, but for the first, which signs
in; or over those that were replayed whole. A screenshot that several rows show counts for each,
though it is stored once. The database's bytes are those of the values of the row's task, attempt,
steps and events, without indexes. Release 0.1.0 replays nothing, so its row is the model's: the
same screenshots in its encoding, and the same steps with every field written out, as it did.
"""

import argparse
import json
import random
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from statistics import mean

from PIL import Image

from benchmarks.first_release import first_release, running_from
from controller.store.file_store import path_of
from deskfleet.schema.record import Step
from deskfleet.standin import StandIn
from tests.support.routine_scenarios.measures import WORKPLACES, RowPolicy, judged, run_sheet
from tests.support.routine_scenarios.workplace import write_files

# It runs in the folder of the code that it measures.
MEASURE = """
import io, json, sys, time
from PIL import Image
{imports}

def saved(image, *kind, **options):
    image.save(content := io.BytesIO(), *kind, **options)
    return content.getvalue()

def measure(path):
    image, tries = Image.open(path), []
    frame = frames.Frame(image.tobytes("raw", "BGRX"), image.size)
    for _ in range(3):
        began = time.process_time()
        content = {encode}
        tries.append(time.process_time() - began)
    assert Image.open(io.BytesIO(content)).convert("RGB").tobytes() == image.tobytes()
    return len(content), min(tries)

json.dump({{path: measure(path) for path in sys.argv[1:]}}, sys.stdout)
"""
NOW, RELEASE = "Now", "0.1.0"
ENCODINGS = {
    NOW: "frames.png(frame, frame.size)",
    RELEASE: "frames.png(frame, frame.size)",
    "Pillow's PNG": "saved(frame.image(), 'PNG')",
    "Lossless WebP": "saved(frame.image(), 'WEBP', lossless=True, exact=True, method=1, quality=0)",
}


def encoded(name, files, release):
    """Each file's bytes and seconds."""
    package = "desktop" if name == RELEASE else "screen"
    script = MEASURE.format(
        imports=f"from agent_pod.{package} import frames", encode=ENCODINGS[name]
    )
    where = running_from(release if name == RELEASE else Path(__file__).parent.parent)
    return json.loads(subprocess.check_output([sys.executable, "-c", script, *files], **where))


def do_rows(folder, application, size):
    folder.mkdir(parents=True)
    with WORKPLACES[application]() as place:
        write_files(folder, rows := place.rows(size), place.job())
        with StandIn(RowPolicy(place, rows), keep_bodies=False) as model:
            results = run_sheet(folder, model, "--concurrency=1", size=size)
        faults = [each for each in judged(place, rows, results) if not each.is_met]
    assert not faults, faults


def stored_rows(data):
    """The model's rows, and the replayed ones."""
    by_model, replayed = [], []
    with closing(sqlite3.connect(data / "deskfleet.db")) as database:
        database.row_factory = sqlite3.Row

        def where(table, column, key):
            return database.execute(f"SELECT * FROM {table} WHERE {column} = ?", [key]).fetchall()

        for task in database.execute("SELECT * FROM tasks ORDER BY finish").fetchall()[1:]:
            attempt = where("attempts", "task", task["key"])[-1]
            steps, events = (where(each, "attempt", attempt["key"]) for each in ("steps", "events"))
            values = [value for row in (task, attempt, *steps, *events) for value in row if value]
            size = sum(len(each.encode()) if isinstance(each, str) else 8 for each in values)
            digests = {each["screenshot"] for each in (task, *steps)} - {None}
            row = {
                "files": [str(data / "files" / path_of(digest)) for digest in digests],
                "database": size,
                "written out": size + sum(left_out(step) for step in steps if step["body"]),
            }
            if task["replayed_steps"] in (0, task["steps"]):
                (replayed if task["replayed_steps"] else by_model).append(row)
    return by_model, replayed


def left_out(row):
    seconds = {"seconds": json.loads(row["seconds"] or "{}")}
    whole = Step.model_validate(json.loads(row["body"]) | seconds)
    return len(whole.model_dump_json(exclude={"screenshot"})) - len(row["body"])


def with_photo(screenshot, path):
    def noise(size):
        return Image.frombytes("RGB", size, random.Random(1).randbytes(size[0] * size[1] * 3))

    image, size = Image.open(screenshot), (1200, 600)
    smooth = noise((60, 30)).resize(size, Image.Resampling.BICUBIC)
    image.paste(Image.blend(smooth, noise(size), 0.03), (40, 160))
    image.save(path)
    return str(path)


def table(heads, lines):
    print()
    for line in (heads, ["---"] * len(heads), *lines):
        print("|", " | ".join(line), "|")


def screenshot_line(name, measured):
    means = {
        encoding: [mean(each) for each in zip(*files.values(), strict=True)]
        for encoding, files in measured.items()
    }
    cells = [f"{size / 1000:,.0f} kB, {seconds * 1000:.1f} ms" for size, seconds in means.values()]
    ratios = (f"{now / was:.2f}" for now, was in zip(means[NOW], means[RELEASE], strict=True))
    return [name, *cells, ", ".join(ratios)]


def row_lines(application, by_model, replayed, measured):
    def sizes(rows, encoding, database):
        files = mean(sum(measured[encoding][file][0] for file in row["files"]) for row in rows)
        return mean(len(row["files"]) for row in rows), files, mean(row[database] for row in rows)

    baseline = sizes(by_model, RELEASE, "written out")
    for name, (count, files, database) in {
        RELEASE: baseline,
        "the model's": sizes(by_model, NOW, "database"),
        "replayed": sizes(replayed, NOW, "database"),
    }.items():
        cells = f"{count:.1f}", f"{files / 1000:.0f} kB", f"{database / 1000:.1f} kB"
        yield [f"{application}, {name}", *cells, f"{(files + database) / sum(baseline[1:]):.2f}"]


def main(given, folder, release):
    screenshots, rows = [], []
    for application in given.applications:
        do_rows(folder / application, application, given.rows)
        by_model, replayed = stored_rows(folder / application / "data")
        files = sorted({file for row in by_model + replayed for file in row["files"]})
        measured = {name: encoded(name, files, release) for name in ENCODINGS}
        screenshots.append(screenshot_line(application, measured))
        rows += row_lines(application, by_model, replayed, measured)
    photo = [with_photo(files[0], folder / "photo.png")]
    measured = {name: encoded(name, photo, release) for name in ENCODINGS}
    screenshots.append(screenshot_line("photo", measured))
    table(["A screenshot", *ENCODINGS, f"Bytes and time to {RELEASE}"], screenshots)
    table(["A row", "Screenshots", "Their bytes", "Database", f"All to {RELEASE}"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--applications", nargs="+", choices=WORKPLACES, default=list(WORKPLACES))
    parser.add_argument("--rows", type=int, default=6, help="in each application; at least 6")
    parser.add_argument("--keep", type=Path, help="a new folder, to keep the fleets' records in")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="deskfleet-") as temporary, first_release() as release:
        main(given, (given.keep or Path(temporary)).resolve(), release)
