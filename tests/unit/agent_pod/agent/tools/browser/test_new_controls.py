from agent_pod.agent.tools.browser.new_controls import NewControls

FORM = """\
textbox "Name [ref_4]" [ref_1] = "Ann"
group "Supplier"
  combobox [ref_2]
  button "Clear" [ref_3]"""


def test_only_what_has_appeared_is_shown_and_only_once():
    controls = NewControls()
    controls.note_read(FORM)
    assert controls.of(FORM.replace("Ann", "Bo") + "\n[2 more outside the viewport.]") == ""

    options = '  option "A" [ref_4]\n  option "B" [ref_5]\n[A modal dialog is open.]'
    assert controls.of(f"{FORM}\n{options}") == f'group "Supplier"\n{options}'
    assert controls.of(f"{FORM}\n{options}") == ""


def test_a_new_alert_comes_with_its_words():
    controls, old = NewControls(), 'alert [ref_1]\n  text "Draft"'
    controls.note_read(old)
    new = 'alert [ref_2]\n  button "Close" [ref_3]\n  text "Saved."'
    assert controls.of(f"{old}\n{new}\n{old}") == new


def test_a_long_page_is_cut_between_lines_and_says_so():
    controls, page = NewControls(), "\n".join(f'link "Row {n}" [ref_{n}]' for n in range(999))
    *lines, note = controls.of(page).split("\n")
    assert page.startswith("\n".join(lines) + "\n") and 4900 < len("\n".join(lines)) <= 5000
    assert "There are more" in note and controls.of(page) == ""
