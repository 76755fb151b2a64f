import typing

import anthropic
import pytest
from anthropic import types

from tests.support.messages_api import (
    BROWSER,
    MARK,
    TOOLSET,
    assistant,
    browsed,
    call,
    image,
    request,
    result,
    state,
    tab,
    text,
    user,
)

GO, OK = user(text("Go.")), text("Clicked.")
MEMBERS = list(types.BrowserToolsetConfigsParam.__annotations__)
OPTIONAL = ["file_upload", "javascript_exec", "read_console", "read_network"]
TWO_TABS = [tab(1), tab(2, active=True, title='Say "ñ"')]
OPENED = {"type": "tab_opened", "tab_id": "tab_2"}
STARTED = {"type": "download_started", "download_id": "dl_1", "url": "http://shop.test/a.csv"}
COMPLETED = STARTED | {"type": "download_completed"}
FAILED = STARTED | {"type": "download_failed"}
DOCUMENT = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "a"}}


def entry(**fields):
    return request(tools=[BROWSER | fields])


def own(name):
    return {"name": name, "input_schema": {"type": "object"}}


def choosing(name, *others):
    choice = {"type": "tool", "name": name}
    return request(model="claude-opus-5", tools=[BROWSER, *others], tool_choice=choice)


def after(member, *content, **more):
    return request(GO, *browsed(member, *content, **more), tools=[BROWSER])


def reporting(*changes, **fields):
    return after("left_click", OK, state(*changes, **fields))


def two_calls(first, second):
    calls = [*browsed("hover", OK, *first), *browsed("hover", OK, *second, id="b")]
    return request(GO, *calls, tools=[BROWSER])


def with_tab(**fields):
    return reporting(tabs=[tab(active=True) | fields])


def many_tabs(count):
    return [tab(number, active=number == 1) for number in range(count)]


def downloads(count):
    return [STARTED | {"download_id": str(number)} for number in range(count)]


STREAMING = {"anthropic-beta": "fine-grained-tool-streaming-2025-05-14"}
REFUSED = [
    ("tools.0.name: Extra", entry(name="browser")),
    ("tools.0.strict: Extra", entry(strict=True)),
    ("tools.0.input_examples: Extra", entry(input_examples=[])),
    ("tools.0.defer_loading: Extra", entry(defer_loading=True)),
    ("configs.cursor_position: Extra", entry(configs={"cursor_position": {}})),
    ("configs.find.strict: Extra", entry(configs={"find": {"strict": True}})),
    ("enabled: must be a boolean", entry(configs={"find": {"enabled": "no"}})),
    (
        "at least one member",
        entry(configs={name: {"enabled": False} for name in MEMBERS if name not in OPTIONAL}),
    ),
    ("must be the same", entry(configs={"find": {"defer_loading": True}})),
    ("only be called directly", entry(allowed_callers=["direct", "code_execution_20260120"])),
    ("'browser' is not", request(tools=[BROWSER, BROWSER])),
    ("'browser' is not", request(tools=[own("browser"), BROWSER])),
    ("cannot be chosen", choosing("browser")),
    ("cannot be chosen", choosing("navigate")),
    ("cannot be used with fine-grained", request(tools=[BROWSER], extra_headers=STREAMING)),
    *(
        ("does not support tool type", request(tools=[BROWSER], model=f"claude-{name}"))
        for name in ("opus-4-7", "opus-4-6", "sonnet-4-6", "haiku-4-5")
    ),
    ("toolset_name: must equal", after("hover", OK, toolset_name=None)),
    ("toolset_name: must equal", after("key", OK, toolset_name="computer")),
    (
        "toolset_name: must equal",
        request(
            GO, assistant(call() | {"toolset_name": None}), user(result(toolset_name="browser"))
        ),
    ),
    ("without `tool_result`", request(GO, browsed("hover")[0], GO, tools=[BROWSER])),
    ("must be one of", after("read_page", DOCUMENT)),
    ("2600x100 image exceeds", after("screenshot", image(2600, 100))),
    ("many-image", after("screenshot", *({**image(8, 8)} for _ in range(20)), image(2001, 8))),
    ("must be type `text`", after("hover", OK, image(), is_error=True)),
    ("must be type `text`", after("hover", OK, state(), is_error=True)),
    ("cannot hold a 'browser_state'", request(user(text("Go."), state()), tools=[BROWSER])),
    ("only for results of the", request(GO, assistant(call()), user(result("a", OK, state())))),
    ("at most one `browser_state`", after("hover", OK, state(), state())),
    ("dialog: Extra", reporting(dialog="Sure?")),
    ("tabs: Field required", after("hover", OK, {"type": "browser_state"})),
    ("active, not 0", reporting(tabs=[tab()])),
    ("active, not 2", reporting(tabs=[tab(1, active=True), tab(2, active=True)])),
    ("active: must be a boolean", with_tab(active=1)),
    ("at most 100 tabs", reporting(tabs=many_tabs(101))),
    ("must be unique", reporting(tabs=[tab(active=True), tab()])),
    ("tab_id: must not be empty", with_tab(tab_id="")),
    ("tab_id: Input should be a valid string", with_tab(tab_id=1)),
    ("title: Input should be a valid string", with_tab(title=None)),
    ("url: Field required", reporting(tabs=[{"tab_id": "a", "title": "", "active": True}])),
    ("icon: Extra", with_tab(icon="")),
    *((f"{name}: at most 4096", with_tab(**{name: "x" * 4097})) for name in tab()),
    *(("title: must not contain", with_tab(title=f"a{c}")) for c in "\0\n\t\x7f\x85\u2028\u2029"),
    ("omit it when", reporting(state_changes=[])),
    ("at most 200 changes", reporting(*downloads(201))),
    ("'dialog_dismissed' is unknown", reporting({"type": "dialog_dismissed"})),
    ("must be listed in `tabs`", reporting(OPENED)),
    ("url: Extra", reporting(OPENED | {"url": ""}, tabs=TWO_TABS)),
    ("path: Extra", reporting(STARTED | {"path": "/a"})),
    ("error: Extra", reporting(COMPLETED | {"error": "No."})),
    ("size_bytes: Extra", reporting(FAILED | {"size_bytes": 1})),
    ("url: Field required", reporting({"type": "download_failed", "download_id": "a"})),
    ("download_id: must not be empty", reporting(STARTED | {"download_id": ""})),
    *(("0 or more", reporting(COMPLETED | {"size_bytes": n})) for n in (-1, 1.5, True)),
    ("path: must not contain", reporting(COMPLETED | {"path": "a\nb"})),
    ("error: at most 4096", reporting(FAILED | {"error": "x" * 4097})),
    ("for each `download_id`", reporting(STARTED, COMPLETED)),
    ("for each `tab_id`", reporting(OPENED, OPENED, tabs=TWO_TABS)),
    ("lists 'tab_2' as open", two_calls([state(tabs=TWO_TABS)], [state(OPENED, tabs=TWO_TABS)])),
    ("reported before", two_calls([state(STARTED)], [state(STARTED)])),
    *(("exactly one `browser_state`", after(m, OK)) for m in MEMBERS if "_tab" in m),
    ("exactly one `browser_state`", after("list_tabs", OK, state())),
    ("exactly one `browser_state`", after("list_tabs", state(), image())),
    ("exactly one `tab_opened`", after("new_tab", state())),
    ("for the active tab", after("new_tab", state(OPENED, tabs=[tab(active=True), tab(2)]))),
    (
        "exactly one `tab_opened`",
        after("new_tab", state(OPENED | {"tab_id": "tab_1"}, OPENED, tabs=TWO_TABS)),
    ),
    ("tab_id: must not contain", after("switch_tab", state(), input={"tab_id": "a\nb"})),
    ("tab_id: at most 4096", after("close_tab", state(), input={"tab_id": "x" * 4097})),
]


@pytest.mark.parametrize(("words", "body"), REFUSED, ids=[words for words, _ in REFUSED])
def test_refuses_what_the_api_refuses(model, client, words, body):
    with pytest.raises(anthropic.BadRequestError) as refused:
        client.messages.create(**body)
    assert words in refused.value.api_message and model.served.cost_usd == 0


def test_takes_what_is_just_allowed(client):
    deferred = {name: {"defer_loading": True} for name in MEMBERS if name not in OPTIONAL}
    for body in (
        entry(configs=None, allowed_callers=["direct"], **MARK),
        entry(configs={"find": None, "zoom": {"enabled": None}}),
        entry(configs=deferred),
        request(tools=[TOOLSET, BROWSER, own("navigate")]),
        choosing("navigate", own("navigate")),
        two_calls([state(STARTED)], [state(COMPLETED)]),
        reporting(tabs=[]),
        reporting(state_changes=None),
        reporting(*downloads(200), tabs=many_tabs(100)),
        reporting(COMPLETED | {"size_bytes": 0, "path": None}),
        with_tab(title="é" * 4096, url=""),
        after("switch_tab", text("No such tab."), input={"tab_id": "a\nb"}, is_error=True),
    ):
        client.messages.create(**body)


def test_takes_every_field_that_the_sdk_declares(client):
    def filled(kind, **given):
        values = {"tab_id": "tab_1", "size_bytes": 1, "active": True} | given
        return {name: values.get(name, "a") for name in kind.__annotations__}

    changes = []
    for kind in typing.get_args(types.BrowserStateChangeParam):
        (name,) = typing.get_args(typing.get_type_hints(kind)["type"])
        changes.append(filled(kind, type=name, download_id=name))
    block = state(*changes, tabs=[filled(types.BrowserStateTabEntryParam)], **MARK)
    assert block.keys() == types.BrowserStateBlockParam.__annotations__.keys()
    config = dict.fromkeys(types.BrowserFindConfigParam.__annotations__, True)
    tools = [BROWSER | {"configs": dict.fromkeys(MEMBERS, config)}]
    client.messages.create(**after("hover", OK, block) | {"tools": tools})


def tokens(client, body):
    usage = client.messages.create(**body).usage
    return usage.input_tokens + usage.cache_creation_input_tokens + usage.cache_read_input_tokens


def test_counts_the_definition_as_documented(client):
    every = {name: {"enabled": True} for name in OPTIONAL}
    assert tokens(client, entry()) == 6610 + 1
    assert tokens(client, entry() | {"model": "claude-sonnet-5"}) == 6670 + 1
    assert tokens(client, entry(configs=every)) == 6610 + 880 + 1


def test_a_state_costs_its_text_once_and_may_be_a_breakpoint(client):
    once = tokens(client, two_calls([state()], []))
    assert once == tokens(client, two_calls([], [])) + 27
    assert once == tokens(client, two_calls([state()], [state()]))
    marked = client.messages.create(**two_calls([state()], [state(**MARK)]))
    assert marked.usage.cache_creation_input_tokens == once


LINES = '  • tab_id tab_1: "Orders" (http://shop.test/)\n  • tab_id tab_2: "Say \\"ñ\\"" (http://shop.test/)'
FOOTER = "Tab Context:\n- Executed on tab_id: {}\n- Available tabs:\n" + LINES
BOTH = state(tabs=TWO_TABS)
SAVED = (
    'Download completed with download_id: dl_1, URL: "http://shop.test/a.csv". '
    'Saved to "/a.csv". Size: 0 bytes.'
)
RENDERED = [
    (after("hover", OK, BOTH), FOOTER.format("tab_2")),
    (after("hover", OK, BOTH, input={"tab_id": "tab_1"}), FOOTER.format("tab_1")),
    (after("zoom", OK, image(), BOTH), ""),
    (after("screenshot", image(), BOTH), ""),
    (reporting(tabs=[]), ""),
    (after("zoom", image(), state(COMPLETED | {"path": "/a.csv", "size_bytes": 0})), SAVED),
    (after("list_tabs", BOTH), f"Available tabs:\n{LINES} (current)"),
    (after("list_tabs", state(tabs=[])), "No tabs available"),
    (after("switch_tab", BOTH, input={"tab_id": "tab_2"}), "Switched to tab tab_2"),
    (after("close_tab", state(), input={"tab_id": "tab_2"}), "Closed tab tab_2"),
    (
        after("new_tab", state(OPENED, tabs=TWO_TABS)),
        "Created new tab with tab_id: tab_2, URL: http://shop.test/. It is now the current tab.",
    ),
]


def test_a_state_becomes_the_documented_text(model, client):
    model.policy = lambda conversation: f"<{conversation.results[0].state_text}>"
    for body, expected in RENDERED:
        assert client.messages.create(**body).content[-1].text == f"<{expected}>"
