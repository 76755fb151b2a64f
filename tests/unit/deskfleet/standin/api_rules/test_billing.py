import pytest

from deskfleet.schema.result import Tokens
from deskfleet.standin import Reply, StandIn, click
from deskfleet.standin.api_rules.model_table import ModelRules, rules_for
from tests.support.messages_api import (
    BASH,
    EDITOR,
    HOUR_MARK,
    MARK,
    TOOLSET,
    answered,
    assistant,
    call,
    image,
    request,
    result,
    text,
    user,
)

GO = user(text("Go."))


@pytest.fixture
def read(client):
    return lambda body: client.messages.create(**body).usage.cache_read_input_tokens


def test_each_kind_of_token_has_its_price():
    tokens = Tokens(
        input=1000, cache_read=50_000, cache_write=4000, cache_write_1h=2000, output=300
    )
    assert ModelRules((2, 0.2, 10)).cost(tokens) == pytest.approx(0.033)
    assert rules_for("claude-haiku-5-5").cost(Tokens(input=100_000)) == pytest.approx(0.01)
    assert rules_for("claude-haiku-5-5").cost(Tokens(input=200_000)) == pytest.approx(0.1)


def test_a_growing_conversation_reads_all_that_it_sent_before(model, client):
    model.policy = lambda _: Reply([click(1, 1)], output_tokens=250)
    messages = [user(text("Go."), image())]
    for _ in range(4):
        body = request(*messages, tools=[TOOLSET, BASH, EDITOR], **MARK)
        messages += answered(client.messages.create(**body), image())
    first, *later = (each.tokens for each in model.served.requests)
    assert first == Tokens(cache_write=6800, output=250)
    assert later == [
        Tokens(cache_read=6800 + 1592 * step, cache_write=1592, output=250) for step in range(3)
    ]
    assert model.served.tokens == sum(later, first)
    assert model.served.cost_usd == pytest.approx((11_576 * 2.5 + 25_176 * 0.1 + 10_000) / 1e6)


def test_an_entry_lasts_five_minutes_from_its_last_use(read, clock):
    found = []
    for clock.now in (0, 299, 598, 899):
        found.append(read(request(**MARK)))
    assert found == [0, 4521, 4521, 0]


def test_an_hour_entry_costs_more_and_lasts_longer(model, read, clock):
    body = request(user(text("a" * 40, **MARK), text("b" * 4)), tools=[{**TOOLSET, **HOUR_MARK}])
    read(body)
    assert model.served.tokens == Tokens(cache_write_1h=4520, cache_write=10, input=1, output=36)
    clock.now = 3000
    assert read(body) == 4520


def test_nothing_is_cached_unmarked_or_under_the_minimum(model, read):
    for body in 2 * [request(), request(user(text("word" * 511)), tools=[], **MARK)]:
        read(body)
    assert model.served.tokens.prompt == model.served.tokens.input


def test_a_read_looks_back_twenty_positions(read):
    read(request(**MARK))
    assert read(request(GO, user(*(text("x") for _ in range(20))), **MARK)) == 0
    assert read(request(GO, user(*(text("y") for _ in range(19))), **MARK)) == 4521


def test_a_run_of_calls_or_results_is_one_position(read):
    read(request(**MARK))
    ids = [str(number) for number in range(30)]
    assert read(request(GO, assistant(*map(call, ids)), user(*map(result, ids)), **MARK)) == 4521


def test_a_change_loses_all_that_follows_it(read):
    def marked(*messages, **fields):
        return request(*messages, tools=[{**TOOLSET, **MARK}], **MARK, **fields)

    read(marked())
    assert read(marked(user(text("Another task.")))) == 4520
    assert read(marked(output_config={"effort": "low"})) == 4520
    assert read(marked(model="claude-opus-5-5")) == 0


def test_totals_outlast_the_requests_that_are_kept(client):
    with StandIn(keep_requests=2, keep_bodies=False) as model:
        for _ in range(5):
            client.copy(base_url=model.url).messages.create(**request())
    assert [each.body for each in model.served.requests] == [{}, {}]
    assert (model.served.count, model.served.tokens.input) == (5, 5 * 4521)
