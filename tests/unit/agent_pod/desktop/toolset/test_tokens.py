import pytest

from agent_pod.desktop.toolset.tokens import without_tokens


@pytest.mark.parametrize(
    "line",
    [
        "GET https://{}@a.test/",
        "GET https://a.test/f?row=7&X-Amz-Signature={}&page=2",
        "GET https://a.test/back?code={}#access_token={}",
        "GET https://a.test/f;jsessionid={}",
        "GET https://a.test/f?apiKey={}",
        'sent {"password": "{}", "name": "Ada"}',
        "Authorization: Bearer {} was refused",
    ],
)
def test_a_token_is_removed_and_the_rest_stays(line):
    assert without_tokens(line.replace("{}", "a1:b2")) == line.replace("{}", "[removed]")


def test_a_token_is_also_known_by_its_shape():
    line = "?t=0a1b2c3d4e5f6a7b8c9d0e eyJhbGci.eyJzdWIi.c2ln"

    assert without_tokens(line) == "?t=[removed] [removed]"


def test_ordinary_words_stay():
    line = "author: Ada, design: round, keyboard: on, GET https://a.test/?q=keys&postcode=N1"

    assert without_tokens(line) == line


def test_a_secret_stays_whole_for_the_agent_to_mask():
    assert without_tokens("password: two words", ["two words"]) == "password: two words"
