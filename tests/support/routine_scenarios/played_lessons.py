"""Lessons of rows in which a model chose the actions, through `tests.support.played_model`.

They are model-played, and no result of the API. Each file in `model_played/` has a line about its
run, and then the lessons as the pods sent them. One model played all of an application's rows, and
was asked not to do them alike.
"""

import json
from pathlib import Path
from urllib.parse import urlsplit

from deskfleet.routines.briefing import briefing_of
from deskfleet.schema.lesson import Lesson


def played_lessons(application, url=None):
    """And their job's briefing. With a `url`, as if the application had been there."""
    text = (Path(__file__).with_name("model_played") / f"{application}.jsonl").read_text()
    job = json.loads(text.partition("\n")[0])["job"]
    if url:
        text = text.replace(urlsplit(job["start_url"]).netloc, urlsplit(url).netloc)
    lines = text.rstrip("\n").split("\n")[1:]
    return list(map(Lesson.model_validate_json, lines)), briefing_of(job)
