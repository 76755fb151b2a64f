"""What `find` ranks first, and where a text is cut."""

import pytest

from agent_pod.desktop.browser.page_tree.nodes import TreeNode
from agent_pod.desktop.browser.page_tree.search import ranked
from agent_pod.desktop.browser.page_tree.secret_marks import cut_between_words


def control(role, name, **fields):
    return TreeNode(role, name, is_control=True, **fields)


def row(*texts):
    cells = [TreeNode("cell", children=[TreeNode("text", text)]) for text in texts]
    link = control("link", "Edit", href=texts[0])
    return TreeNode("row", children=[*cells, TreeNode("cell", children=[link])])


PAGE = TreeNode(
    "document",
    children=[
        control("link", "Sign in"),
        control("searchbox", "", placeholder="Type a name"),
        TreeNode("text", "Remember to save your work before you leave"),
        TreeNode("heading", "Billing"),
        control("textbox", "Postcode", value="billing"),
        TreeNode("heading", "Delivery"),
        control("textbox", "Postcode", value="N1"),
        control("textbox", "E-mail address"),
        control("textbox", "Due", hints="vDateField"),
        control("combobox", "Land", options=['"France"', '"Österreich"']),
        control("checkbox", "I accept the terms"),
        control("link", "Terms"),
        control("button", "Save and add another"),
        control("button", "Save"),
        control("button", "trash icon"),
        control("button", "保存する"),
        TreeNode("table", children=[row("17", "Müller"), row("170", "Ames"), row("1", "Bell")]),
    ],
)


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("save", 'button "Save"'),
        ("the Save button", 'button "Save"'),
        ("save and add another", 'button "Save and add another"'),
        ("login link", 'link "Sign in"'),
        ("search bar", "searchbox"),
        ("email field", 'textbox "E-mail address"'),
        ("adress", 'textbox "E-mail address"'),
        ("date field", 'textbox "Due"'),
        ("dropdown with osterreich", 'combobox "Land"'),
        ("terms checkbox", 'checkbox "I accept the terms"'),
        ("terms link", 'link "Terms"'),
        ("delete button", 'button "trash icon"'),
        ("保存", 'button "保存する"'),
        ("row of Ames", 'row "170 | Ames |"'),
    ],
)
def test_the_best_match_comes_first(query, best):
    assert ranked(PAGE, query)[0].label == best


def test_a_row_or_a_heading_tells_look_alikes_apart():
    assert ranked(PAGE, "edit link for muller")[0].href == "17"
    assert [each.href for each in ranked(PAGE, "edit 17") if each.href] == ["17"]
    assert ranked(PAGE, "delivery zip code field")[0].value == "N1"


@pytest.mark.parametrize("query", ["terms checkbox, save", "terms checkbox and save button"])
def test_a_query_may_list_several_things(query):
    assert {"I accept the terms", "Save"} <= {each.name for each in ranked(PAGE, query)[:3]}


def test_a_role_alone_gives_all_of_that_role():
    assert [each.role for each in ranked(PAGE, "all buttons")] == ["button"] * 4


@pytest.mark.parametrize("query", ["refund", "refund button", "999"])
def test_what_the_page_lacks_has_no_match(query):
    assert ranked(PAGE, query) == []


def test_a_text_is_cut_at_a_lines_end_and_never_within_a_secret():
    assert cut_between_words("one two\nthree four", 15, []) == "one two"
    assert cut_between_words("key: open sesame now", 13, ["open sesame"]) == "key: "
    assert cut_between_words("abcdefgh", 5, ["abc"]) == "abcde"


def test_a_long_text_gives_the_sentence_that_matches():
    text = TreeNode("text", "Nothing here. " * 200 + "Refunds take a week. The end.")
    [found] = ranked(TreeNode("document", children=[text]), "refund")
    assert found.name == "Refunds take a week."
