import json
import os
from contextlib import closing, redirect_stdout

import pytest
from pydantic import ValidationError

from controller.config.settings import Settings
from controller.errors import StoreUnavailableError
from controller.main import announce
from controller.store.database import Database
from controller.store.migrate import migrate


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("files", "gs://bucket/prefix"),
        ("files", "s3://"),
        ("database", "postgresql://127.0.0.1:port/x"),
        ("broker", "amqp://user:hunter2/more@127.0.0.1/"),
    ],
)
def test_a_place_that_cannot_be_meant_is_refused_and_not_quoted(name, value):
    with pytest.raises(ValidationError) as refusal:
        Settings(**{name: value})
    (error,) = refusal.value.errors()
    assert error["loc"] == (name,) and "hunter2" not in error["msg"]


def test_a_token_loses_the_newline_of_its_file():
    assert Settings(token="made-up\n").token == "made-up"


def test_a_file_that_is_no_database_gets_a_sentence(tmp_path):
    (tmp_path / "notes").write_text("These are notes.\n" * 100)
    with (
        closing(Database(f"sqlite:///{tmp_path}/notes")) as database,
        pytest.raises(StoreUnavailableError, match="not a database"),
    ):
        migrate(database)


def test_the_announcement_is_one_line_and_needs_no_reader():
    reading, writing = os.pipe()
    with os.fdopen(writing, "w") as pipe, redirect_stdout(pipe):
        announce(url="http://127.0.0.1:1")
        with os.fdopen(reading) as reader:
            assert json.loads(reader.readline()) == {"url": "http://127.0.0.1:1"}
        announce(url="http://127.0.0.1:1")
