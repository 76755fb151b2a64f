import anthropic
import pytest
from anthropic.types import BrowserLeftClickDragInput, BrowserLeftClickInput

from deskfleet.standin import browser, click, look_only
from tests.support.manual import blocks
from tests.support.messages_api import (
    BROWSER,
    TOOLSET,
    answered,
    browsed,
    image,
    request,
    state,
    tab,
    text,
    user,
)

PAGE = r"""This page has just opened.
form "Address" [ref_1]
  textbox "Postcode" value="see [ref_90]" required [ref_2]
  textbox "Postcode area" [ref_3] value="N1"
  text "textbox \"Postcode\" [ref_91]"
  textbox [ref_4]
  link "Edit" [ref_5]
  link "Edit" [ref_6]
  button "Say \"ñ\" [ref_92]" [ref_7]
  button "Save" [ref_8]"""


@pytest.fixture
def seen(model, client):
    def send(*messages):
        conversations = []
        model.policy = lambda conversation: conversations.append(conversation) or "Done."
        client.messages.create(**request(*messages, tools=[BROWSER]))
        return conversations[0]

    return send


def test_calls_reach_the_sdk_in_its_own_shapes_each_for_its_toolset(model, client):
    model.policy = lambda _: [
        browser("left_click", target="ref_3", modifiers="ctrl"),
        browser("left_click_drag", from_=(1, 2), target=[3, 4]),
        click(5, 6),
    ]
    with client.messages.stream(**request(tools=[TOOLSET, BROWSER])) as stream:
        _, clicked, dragged, other = stream.get_final_message().content
    assert [(c.toolset_name, c.name) for c in (clicked, dragged, other)] == [
        ("browser", "left_click"),
        ("browser", "left_click_drag"),
        ("computer", "left_click"),
    ]
    assert BrowserLeftClickInput.model_validate(clicked.input).target.ref == "ref_3"
    drag = BrowserLeftClickDragInput.model_validate(dragged.input)
    assert (drag.from_.x, drag.target.y, set(dragged.input)) == (1, 4, {"from", "target"})


def test_a_control_is_found_by_its_exact_role_and_name(seen):
    conversation = seen(user(text("Go.")), *browsed("read_page", text(PAGE)))
    assert conversation.ref("textbox", "Postcode") == "ref_2"
    assert conversation.ref("textbox", "Postcode area") == "ref_3"
    assert conversation.ref("textbox") == "ref_4"
    assert conversation.ref("button", 'Say "ñ" [ref_92]') == "ref_7"
    with pytest.raises(LookupError, match='2 controls are link "Edit"'):
        conversation.ref("link", "Edit")
    with pytest.raises(LookupError, match='0 controls are link "Save"'):
        conversation.ref("link", "Save")


def test_only_the_newest_read_and_state_count(seen):
    newer = state(tabs=[tab(2, active=True)])
    conversation = seen(
        user(text("Go.")),
        *browsed("read_page", text(PAGE), id="first"),
        *browsed("left_click", text("Clicked."), state(), text('button "Save" [ref_20]')),
        *browsed("hover", text('Hovered over button "Save" [ref_20].'), newer, id="b"),
        *browsed("left_click", text('button "Save" [ref_8] is gone.'), id="c", is_error=True),
    )
    assert conversation.ref("button", "Save") == "ref_20"
    assert conversation.browser_state == newer == conversation.history[2].browser_state
    with pytest.raises(LookupError):
        conversation.ref("textbox", "Postcode")


def test_the_script_in_the_docs_fills_a_form_or_says_what_it_missed(model, client):
    names = {}
    exec(blocks("reference/stand-in.md", "python")[0], names)
    model.policy = names["script"]
    read = client.messages.create(**request(tools=[BROWSER]))

    def after(page):
        body = request(user(text("Go.")), *answered(read, text(page)), tools=[BROWSER])
        return client.messages.create(**body)

    assert [call.input["target"]["ref"] for call in after(PAGE).content[1:]] == ["ref_2", "ref_8"]
    with pytest.raises(anthropic.BadRequestError, match=r"0 controls are textbox.*Sign in"):
        after('button "Sign in" [ref_1]')


def test_the_default_policy_looks_through_the_browser_if_it_has_nothing_else(model, client):
    model.policy = look_only
    first = client.messages.create(**request(tools=[BROWSER]))
    assert (first.content[-1].toolset_name, first.content[-1].name) == ("browser", "screenshot")
    body = request(user(text("Go.")), *answered(first, image(1280, 700)), tools=[BROWSER])
    assert "I saw a 1280x700 screen" in client.messages.create(**body).content[-1].text
