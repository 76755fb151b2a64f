from dataclasses import fields

import pytest

from controller.store import schema
from controller.store.records import Record, select_for


class Joined(Record):
    pod: str
    started_at: float
    task_id: str


def test_a_select_has_its_records_columns_in_order_each_from_the_first_table_that_has_it():
    query = select_for(Joined, schema.tasks, schema.attempts, task_id=schema.tasks.c.id)
    pod, started_at, task_id = query.selected_columns
    assert pod is schema.attempts.c.pod and started_at is schema.tasks.c.started_at
    assert task_id.name == "task_id"


def test_a_field_that_no_table_has_is_an_error_when_the_query_is_built():
    with pytest.raises(KeyError, match="task_id"):
        select_for(Joined, schema.tasks, schema.attempts)


def test_a_table_has_its_records_fields_in_order_under_their_stored_names():
    assert schema.steps.c.keys() == [field.name for field in fields(schema.StepRow)]
    assert schema.steps.c.index.name == "ordinal"
