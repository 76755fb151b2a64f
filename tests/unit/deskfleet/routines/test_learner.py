"""What is learned from which lessons, and which rows it is then trusted with."""

import random
from datetime import date

import pytest

from deskfleet.routines.briefing import behaviour_of, briefing_of
from deskfleet.routines.describing import describe
from deskfleet.routines.fitting import Unlike, branch_for
from deskfleet.routines.templates import RowValues, wanted
from deskfleet.routines.versions import next_version
from tests.support.lessons import TODAY, Clerk, field, learned


def entered(routine, today=TODAY, **cells):
    """What a replay would put in each field, or why the model gets the row."""
    cells = {"who": "Quill", "amount": "12.50"} | cells
    branch = branch_for(routine, cells, date.fromisoformat(today))
    if isinstance(branch, Unlike):
        return branch.why
    values = RowValues.of(cells, today)
    rules = (rule for step in branch.steps for rule in step.fields)
    found = ((rule.field.key.split()[1], wanted(rule.cases, values)) for rule in rules)
    return {name: each.text for name, each in found if each and each.sets}


def steps(routine, branch=0):
    return describe(routine)[branch].steps


def plain(*numbers):
    return [Clerk(number).pay() for number in numbers]


def test_three_rows_teach_a_routine_that_holds_none_of_their_data():
    assert "2 of the 3" in learned(plain(1, 2)).why_not
    routine = learned(plain(1, 2, 3)).routine
    assert entered(routine) == {"Find": "Quill", "Amount": "12.50"}
    assert 'Click link "Open" in the row of "{who}"' in steps(routine)[1]
    stored = routine.model_dump_json()
    assert not any(each in stored for each in ("Acme", "Delta", "17.25", "R-101", "pay/1"))


def test_the_shortest_way_is_kept_whatever_detours_and_slips_the_others_had():
    wanderer = Clerk(1).press("Help", "link").go("help").move("navigate", text="back")
    wanderer.go("", field("Find"), headings=["Customers"]).pay()
    slipper = Clerk(2).open_form(typed="Zo").set("Memo", "oops").set("Memo", "")
    slipper.set("Amount", "2").set("Amount", "27.25").save()
    inspector = Clerk(3).pay().press("All payments", "link").go("payments")
    routine = learned([wanderer, slipper, inspector]).routine
    assert len(steps(routine)) == 4 and entered(routine) == {"Find": "Quill", "Amount": "12.50"}


def test_a_date_is_entered_only_once_its_format_is_settled():
    def paid(number, day, typed):
        return Clerk(number, due=day).pay(Memo=typed)

    rows = [paid(n, f"2027-1{n - 1}-2{n}", f"2{n}.1{n - 1}.2027") for n in (1, 2, 3)]
    routine = learned(rows).routine
    assert entered(routine, due="2028-11-30")["Memo"] == "30.11.2028"
    assert "do not settle how to enter 'due'" in entered(routine, due="2028-01-05")
    settling = paid(4, "2028-02-03", "3.2.2028")
    better = learned([*rows, settling]).routine
    assert entered(better, due="2028-01-05")["Memo"] == "5.1.2028"
    assert next_version(better, routine, settling.lesson()) == better and not next_version(
        better, better, settling.lesson()
    )


def test_a_new_version_keeps_a_branch_whose_lessons_are_gone():
    old = learned(Clerk(n, kind="bill").pay() for n in (1, 2, 3)).routine
    odd = [escalated(n, kind="fine") for n in (4, 5, 6)]
    both = next_version(learned(odd).routine, old, odd[-1].lesson())
    assert len(both.branches) == 2 and entered(both, kind="bill") == entered(both, kind="fine")


def test_equal_columns_are_told_apart_by_the_first_row_in_which_they_differ():
    routine = learned([Clerk(n, net=f"{n}7.25").pay() for n in (1, 2, 3)]).routine
    assert entered(routine, net="12.50")["Amount"] == "12.50"
    assert "'amount' or 'net'" in entered(routine, net="10.00")


def test_todays_date_is_not_taken_for_a_constant():
    routine = learned([Clerk(n).pay(Memo=TODAY) for n in (1, 2, 3)]).routine
    assert entered(routine)["Memo"] == TODAY
    assert "today's date" in entered(routine, today="2027-01-05")


def test_a_text_that_nothing_explains_is_left_to_the_model():
    memos = {1: "Thanks a lot", 2: "Cheers", 3: "Much obliged"}
    routine = learned([Clerk(n).pay(Memo=memo) for n, memo in memos.items()]).routine
    assert steps(routine)[-1].startswith('Hand over to the model: what goes in "Memo"')
    assert "Save" not in routine.model_dump_json() and "Cheers" not in routine.model_dump_json()
    whole, lesson = learned(plain(1, 2, 3)).routine, Clerk(3).pay(Memo=memos[3]).lesson
    assert next_version(routine, whole, lesson())
    assert not next_version(routine, whole, lesson(follows_mismatch=True))


def test_a_row_that_was_only_done_in_another_order_makes_no_new_version():
    rows = [Clerk(n).pay(Memo="Thanks") for n in (1, 2, 3)]
    other = Clerk(4).open_form().set("Memo", "Thanks").set("Amount", "47.25").save()
    old, new = learned(rows).routine, learned([other, *rows[1:]]).routine
    assert old != new and not next_version(new, old, other.lesson())


def test_a_column_that_left_no_action_sends_its_other_values_to_the_model():
    rows = [Clerk(n, urgent="no").pay() for n in (1, 2, 3)]
    assert "'urgent'" in entered(learned(rows).routine, urgent="yes")
    routine = learned([*rows, Clerk(4, urgent="yes").pay(Urgent="true")]).routine
    assert entered(routine, urgent="yes")["Urgent"] == "true"
    assert "Urgent" not in entered(routine, urgent="no")
    assert "'urgent'" in entered(routine, urgent="very")


def test_a_column_that_differs_in_every_row_and_is_never_used_gives_no_routine():
    found = learned([Clerk(n, advice=f"Mind {'xyz'[n - 1] * 4}").pay() for n in (1, 2, 3)])
    assert found.routine is None and "'advice'" in found.why_not


def test_an_empty_cell_leaves_its_field_alone_once_one_has_been_seen():
    rows = [
        Clerk(n, note=note).pay(Memo=note) for n, note in enumerate(["Ring", "Gate", "Side"], 1)
    ]
    assert "'note' is empty" in entered(learned(rows).routine, note="")
    routine = learned([*rows, Clerk(4, note="").pay()]).routine
    assert "Memo" not in entered(routine, note="") and entered(routine, note="Hi")["Memo"] == "Hi"


@pytest.mark.parametrize("amount", ["-5.00", "1,200.00", "12,50", "12", "0.00", "1000.01", "n/a"])
def test_a_number_unlike_those_that_taught_goes_to_the_model(amount):
    routine = learned(plain(1, 2, 3), thresholds=("1000",)).routine
    assert "'amount'" in entered(routine, amount=amount)


def test_a_cell_cannot_have_a_secret_typed():
    assert "secret" in entered(learned(plain(1, 2, 3)).routine, who="{{secret:PASSWORD}}")
    rows = [Clerk(n, iban=f"de{n}1 ab").pay(Memo=f"de{n}1ab") for n in (1, 2, 3)]
    assert "'iban'" in entered(learned(rows).routine, iban="{ {secret:PASSWORD} }")


def test_a_record_that_no_value_of_the_row_names_is_never_replayed():
    names = {1: "A. Corp", 2: "ZQ Trading", 3: "D-Foods"}
    rows = [
        Clerk(n).open_form(shown).set("Amount", f"{n}7.25").save() for n, shown in names.items()
    ]
    routine = learned(rows).routine
    assert routine is None or not any(branch.is_whole for branch in routine.branches)


def escalated(number, **cells):
    clerk = Clerk(number, **cells).open_form().set("Amount", f"{number}7.25")
    return clerk.press("Escalate").save()


def test_a_press_that_goes_with_a_value_becomes_a_branch():
    rows = [Clerk(n, kind="bill").pay() for n in (1, 2, 3)] + [escalated(4, kind="fine")]
    assert "'kind'" in entered(learned(rows).routine, kind="fine")
    routine = learned([*rows, escalated(5, kind="fine")]).routine
    for kind, count in (("bill", 4), ("fine", 5)):
        cells = {"who": "Quill", "amount": "1.00", "kind": kind}
        assert len(branch_for(routine, cells, date.min).steps) == count


def test_a_press_is_not_skipped_because_its_column_is_typed_too():
    rows = [Clerk(n, kind=k).pay(Memo=k) for n, k in enumerate(["bill", "bill", "fee"], 1)]
    other = Clerk(4, kind="fine").open_form().set("Amount", "47.25").set("Memo", "fine")
    routine = learned([*rows, other.press("Escalate").save()]).routine
    assert "'kind'" in entered(routine, kind="fine")


def test_rows_that_submit_something_else_for_no_known_reason_stop_a_routine():
    def saved_by(button):
        return Clerk(4).open_form().set("Amount", "47.25").save(button)

    for button in ("Reject", "Save as draft", "Save and send"):
        assert "submitted something else" in learned([*plain(1, 2, 3), saved_by(button)]).why_not
    routine = learned([*plain(1, 2), saved_by("Save and continue editing")]).routine
    assert 'Click button "Save".' in steps(routine)[2]


def test_if_one_row_asked_a_person_every_row_does():
    asking = Clerk(3).open_form().set("Amount", "37.25").move("ask", text="Pay Delta?").save()
    routine = learned([*plain(1, 2), asking]).routine
    assert 'Ask a person to approve.\nClick button "Save"' in steps(routine)[2]
    assert "Delta" not in routine.model_dump_json()


def test_a_text_whose_field_went_away_with_it_is_not_skipped():
    def paid(number):
        clerk = Clerk(number).open_form(more=[field("Tag")]).set("Tag", "paid")
        clerk.view.controls.pop()
        return clerk.set("Amount", f"{number}7.25").save()

    assert "a field left the page" in steps(learned(map(paid, (1, 2, 3))).routine)[-1]


def test_a_command_is_not_skipped():
    rows = [Clerk(n).open_form().move("bash").set("Amount", f"{n}7.25").save() for n in (1, 2, 3)]
    assert steps(learned(rows).routine)[-1] == "Hand over to the model: the model used bash."


def test_a_text_from_the_page_is_read_again_before_it_is_typed():
    def paid(number):
        clerk = Clerk(number).open_form()
        clerk.view.lines.append(f"Open invoice: K{number}55")
        return clerk.set("Amount", f"{number}7.25").set("Memo", f"For K{number}55").save()

    step = steps(learned(map(paid, (1, 2, 3))).routine)[2]
    assert 'Read {value 1} from "Open invoice: ___"' in step and 'to "For {value 1}"' in step


@pytest.mark.parametrize(
    ("given", "source"),
    [
        ({}, "page"),
        ({"output": {"is_paid": True}}, "model"),
        ({"output": {"state": "approved"}}, "model"),
        ({"output": {"errors": []}}, "model"),
        ({"output": {"state": "approved"}, "check_gave_output": True}, "check"),
        ({"output": None, "has_schema": False, "answer": "Approved"}, "quote"),
    ],
)
def test_an_answer_that_every_row_gave_is_not_repeated(given, source):
    routine = learned(plain(1, 2, 3), **given).routine
    assert routine.branches[0].output.source == source
    assert "pproved" not in routine.model_dump_json()


def test_a_finding_beside_a_cell_is_not_repeated():
    rows = [each.lesson(output={"it": f"{each.cells['who']}: approved"}) for each in plain(1, 2, 3)]
    assert learned(rows).routine.branches[0].output.source == "model"
    tiers = zip(plain(1, 2, 3), ("Gold", "Silver", "Bronze"), strict=True)
    rows = [each.lesson(has_schema=False, answer=f"It is {tier}.") for each, tier in tiers]
    assert learned(rows).routine.branches[0].output.source == "model"


def test_an_answer_with_a_number_that_no_page_showed_needs_the_model():
    rows = [Clerk(n).pay().lesson(has_schema=False, answer=f"{n}93 are left.") for n in (1, 2, 3)]
    assert learned(rows).routine.branches[0].output.source == "model"


@pytest.mark.parametrize("seed", range(40))
def test_a_replay_enters_what_the_clerk_would_or_leaves_the_row(seed):
    chance = random.Random(seed)

    def row(number):
        day = date(2027, chance.randint(1, 12), chance.randint(1, 28))
        cells = {"who": f"Firm {chance.choice('ABC')}{'abcdefghij'[number % 10]}"}
        cells |= {"amount": f"{chance.randrange(100, 300_000) / 100:.2f}", "due": f"{day:%d/%m/%Y}"}
        cells |= {
            "urgent": chance.choice(["yes", "no"]),
            "note": chance.choice(["", "Hi", "Ok so"]),
        }
        whole, cents = cells["amount"].split(".")
        typed = {"Amount": f"{int(whole):,}".replace(",", ".") + f",{cents}", "Memo": cells["note"]}
        typed |= {"Due": f"{day.month}/{day.day}/{day.year}"}
        typed["Urgent"] = "true" if cells["urgent"] == "yes" else ""
        return cells, {name: text for name, text in typed.items() if text}

    clerks = []
    for number in range(1, chance.randint(4, 7)):
        cells, typed = row(number)
        clerks.append(clerk := Clerk(number, **cells).open_form(more=[field("Due")]))
        for name in chance.sample(list(typed), len(typed)):
            clerk.set(name, typed[name])
        clerk.save()
    routine = learned(clerks).routine
    assert routine.branches[0].is_whole
    for number in range(30):
        cells, typed = row(number)
        found = entered(routine, **cells)
        assert isinstance(found, str) or found == typed | {"Find": cells["who"]}


def test_a_routine_outlives_only_edits_that_leave_the_work_as_it_is():
    job = {"instruction": "Pay {who} {amount}; ask above 1,000.", "start_url": "http://a:81/{id}"}
    assert behaviour_of(job) == behaviour_of(job | {"replay": "approve", "max_running": 3})
    assert behaviour_of(job) != behaviour_of(job | {"check": "true"})
    briefing = briefing_of(job | {"check": "test {hidden}"})
    assert (briefing.told, briefing.given) == ({"who", "amount"}, {"id"})


@pytest.mark.parametrize("limit", ["10,000", "10k", "10 000", "10.000 EUR", "EUR10000", "10'000"])
@pytest.mark.parametrize("unit", ["", " EUR"])
def test_an_amount_past_a_limit_in_the_instruction_goes_to_the_model(limit, unit):
    thresholds = briefing_of({"instruction": f"Ask above {limit}."}).thresholds
    routine = learned(
        [Clerk(n, amount=f"{n}7.25{unit}").pay() for n in (1, 2, 3)], thresholds
    ).routine
    assert "over 10000" in entered(routine, amount=f"95000.00{unit}")
    assert entered(routine, amount=f"9999.00{unit}")["Amount"] == f"9999.00{unit}"


def test_a_field_that_only_some_rows_set_is_kept_on_a_page_that_sends_nothing():
    def paid(number, urgent):
        clerk = Clerk(number, urgent=urgent).open_form().set("Amount", f"{number}7.25")
        clerk = clerk.set("Urgent", "true") if urgent == "yes" else clerk
        return clerk.press("Next").go("confirm", headings=["Confirm"]).save()

    routine = learned([paid(1, "no"), paid(2, "yes"), paid(3, "no")]).routine
    assert entered(routine, urgent="yes")["Urgent"] == "true"


def test_a_tab_that_goes_with_a_value_is_not_taken_for_a_detour():
    def paid(number, kind):
        clerk = Clerk(number, kind=kind).open_form().press(f"Money {kind[::-1]}", "tab")
        return clerk.set("Amount", f"{number}7.25").set("Memo", kind).save()

    routine = learned(map(paid, (1, 2, 3, 4), ("bill", "refund") * 2)).routine
    for kind in ("bill", "refund"):
        branch = branch_for(routine, {"who": "Quill", "amount": "1.00", "kind": kind}, date.min)
        assert branch.steps[2].target.names == ((f"Money {kind[::-1]}",),)


def test_a_row_that_also_sent_something_or_asked_a_question_is_not_ignored():
    sent = Clerk(4).pay().press("Send to compliance").go("done", sends=True)
    assert "submitted something else" in learned([*plain(1, 2, 3), sent]).why_not
    asking = Clerk(4).open_form().move("question", text="Really?").set("Amount", "47.25").save()
    assert "asked a person" in learned([*plain(1, 2, 3), asking]).why_not


def test_a_currency_beside_a_record_does_not_name_it():
    def paid(number, shown):
        clerk = Clerk(number, currency="EUR").open_form(shown)
        clerk.moves[-1].view.target.row.append("EUR")
        return clerk.set("Amount", f"{number}7.25").save()

    routine = learned(map(paid, (1, 2, 3), ("A. Corp", "ZQ Trading", "D-Foods"))).routine
    assert "Open" not in routine.model_dump_json() and not routine.branches[0].is_whole


def test_the_page_has_to_name_the_record_even_if_two_lessons_had_the_same_one():
    assert 'showing "Pay {who}"' in steps(learned(plain(1, 2, 3, 7)).routine)[2]


def test_a_figure_that_the_page_showed_is_not_typed_once_the_page_shows_another():
    def paid(number):
        clerk = Clerk(number).open_form()
        clerk.view.lines.append("Balance due: 49.00")
        return clerk.set("Amount", f"{number}7.25").set("Memo", "49.00").save()

    step = steps(learned(map(paid, (1, 2, 3))).routine)[2]
    assert 'to "49.00", which must also be "{value' in step


@pytest.mark.parametrize("memo", ["2027-02-03", "Rent for January"])
def test_a_constant_with_a_date_in_it_holds_only_for_the_time_of_its_lessons(memo):
    routine = learned([Clerk(n).pay(Memo=memo) for n in (1, 2, 3)]).routine
    assert entered(routine)["Memo"] == memo and "today's date" in entered(routine, "2027-06-15")


def test_a_code_with_small_letters_is_not_typed_as_codes_without_them_were():
    rows = [Clerk(n, code=f"DE{n}1AB").pay(Memo=f"DE{n}1AB") for n in (1, 2, 3)]
    assert "small letters" in entered(learned(rows).routine, code="nl44gh")


def test_a_page_of_dotted_numbers_is_matched_in_no_time():
    rows = [Clerk(n, part="1").pay(Memo="1") for n in (1, 2, 3)]
    for number, each in enumerate(rows):
        each.view.headings = ["2.1." * 100 + "x" * number]
    assert learned(rows).routine
