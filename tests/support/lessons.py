"""Scripted lessons, on a made-up application: search for a customer, open it, and pay."""

from deskfleet.routines.briefing import Briefing
from deskfleet.routines.learner import learn
from deskfleet.schema.lesson import Lesson, LessonMove, PageControl, PageView

SITE, TODAY = "http://127.0.0.1:9/", "2027-01-04"
CUSTOMERS = ["Phil", "Acme", "Zoë Quill", "Delta", "Nordic", "Baltic"]


def field(name, value="", kind="text", **more):
    role = {"select": "combobox", "toggle": "checkbox"}.get(kind, "textbox")
    return PageControl(role=role, name=name, key=f"{role} {name}", value=value, kind=kind, **more)


def result(name, number):
    row = [name, "Open"]
    return PageControl(role="link", name="Open", row=row, is_listed=True, leads_to=f"/pay/{number}")


class Clerk:
    """Does one row, and gives its lesson."""

    def __init__(self, number, **cells):
        self.number, self.moves, self.today = number, [], TODAY
        self.cells = {"who": CUSTOMERS[number % len(CUSTOMERS)], "amount": f"{number}7.25"} | cells
        self.view = PageView(address=SITE, controls=[field("Find")], headings=["Customers"])

    def go(self, path, *controls, sends=False, **more):
        writes = self.view.writes + sends
        self.view = PageView(address=SITE + path, controls=controls, writes=writes, **more)
        return self

    def move(self, action, target=None, text=""):
        view = self.view.model_copy(update={"target": target}, deep=True)
        self.moves.append(LessonMove(action=action, text=text, view=view))
        return self

    def set(self, name, value):
        (control,) = (each for each in self.view.controls if each.name == name)
        self.move("form_input", control.model_copy(), value)
        control.value = value
        return self

    def press(self, name, role="button"):
        return self.move("left_click", PageControl(role=role, name=name))

    def open_form(self, shown=None, typed=None, more=()):
        who = self.cells["who"]
        self.set("Find", typed or who).press("Search").go(f"?q={self.number}", field("Find", who))
        self.move("left_click", result(shown or who, self.number))
        fields = field("Amount"), field("Memo"), field("Urgent", "false", "toggle"), *more
        heading = f"Pay {shown or who}"
        return self.go(f"pay/{self.number}", *fields, headings=[heading], lines=[heading])

    def save(self, button="Save"):
        said = f"Saved as R-{self.number}01."
        return self.press(button).go("done", sends=True, lines=[said], alerts=[said])

    def pay(self, **typed):
        self.open_form()
        for name, value in ({"Amount": self.cells["amount"]} | typed).items():
            if value:
                self.set(name, value)
        return self.save()

    def lesson(self, **more):
        given = {"output": {"receipt": f"R-{self.number}01"}, "has_schema": True} | more
        return Lesson(cells=self.cells, today=self.today, moves=self.moves, end=self.view, **given)


def learned(clerks, thresholds=(), **more):
    lessons = [each.lesson(**more) if isinstance(each, Clerk) else each for each in clerks]
    return learn(lessons, Briefing(frozenset(lessons[0].cells), thresholds=thresholds))
