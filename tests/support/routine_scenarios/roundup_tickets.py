"""Tickets in Roundup, each begun from its customer's row in the results of a search.

Its policy has only screenshots. It tells the pages apart by their colours, and cannot read their
words. So it works out which line of the results is the customer's, and takes the new issue's number
from the database. A routine has neither shortcut.
"""

import datetime
import json
import time

from deskfleet.standin import click, computer, screenshot, type_text
from tests.support.roundup import Roundup
from tests.support.routine_scenarios.workplace import COMPANIES, SIGN_IN, Workplace, output_schema
from tests.support.third_party import USER

INSTRUCTION = f"""\
Search for the customer {{customer}}, and open a new issue for it.
Title: {{title}}
Priority: {{priority}}
Deadline: {{deadline}}
Access, if any: {{access}}
Give the new issue's number. {SIGN_IN}"""
CHECK = """\
found=$(deskfleet-page URL/tracker/issue @action=export_csv @filter=title title={title} \\
  @columns=title,customer,priority,deadline,access | tail -n +2 | tr -d '"\\r')
echo "$found"
test "$found" = {title},{customer},{priority},"$(date -d {deadline} +%F)",{access}
"""
FAULTS = ["Printer offline", "No dial tone", "Écran noir", "Door badge refused", "Slow network"]
_SCHEMA = """
customer = Class(db, "customer", name=String(), town=String())
customer.setkey("name")
issue.addprop(customer=Link("customer"), deadline=Date(), access=String())
for role in "User", "Anonymous":
    db.security.addPermissionToRole(role, "View", "customer")
"""
_FIELDS = """\
<tr>
 <th>Customer</th>
 <td tal:content="structure context/customer/menu"></td>
 <th>Deadline</th>
 <td tal:content="structure python:context.deadline.field(format='%Y-%m-%d', popcal=False)"></td>
</tr>
<tr>
 <th>Access</th>
 <td colspan=3 tal:content="structure python:context.access.field(size=60)"></td>
</tr>
"""
_CUSTOMERS = """\
<tal:block metal:use-macro="templates/page/macros/icing">
<title metal:fill-slot="head_title">Customers</title>
<span metal:fill-slot="body_title">Customers</span>
<td class="content" metal:fill-slot="content">
<form method="GET" action="customer">
 <label>Name <input name="name" tal:attributes="value request/form/name/value | nothing"></label>
 <input type="hidden" name="@filter" value="name">
 <input type="hidden" name="@sort" value="name">
 <input type="submit" value="Find">
</form>
<table class="list" tal:condition="request/filterspec">
 <tr><th>Name</th><th>Town</th><th></th></tr>
 <tr tal:repeat="each request/batch">
  <td tal:content="each/name"></td>
  <td tal:content="each/town"></td>
  <td><a tal:attributes="href string:issue?@template=item&customer=${each/id}">New issue</a></td>
 </tr>
</table>
</td>
</tal:block>
"""
_TOWNS = ["Leeds", "Malmö", "Graz", "Lyon", "Porto"]
_MESSAGE, _LABEL, _LINK = (0x22, 0xBB, 0x22), (0x33, 0x33, 0x88), (0, 0, 0xFF)
_HEADER, _WHITE = (0xEE, 0xEE, 0xFF), (0xFF, 0xFF, 0xFF)
_FIRST_RESULT_Y, _RESULT_PX, _MESSAGE_PX = 225, 20, 78


def _written(day):
    return f"{day.day} {day:%B %Y}"


def _has(screen, colour, box):
    part = screen.crop(box)
    return any(found == colour for _, found in part.getcolors(part.width * part.height))


def _click_on_result(screen, customer):
    found = sorted((name for name in COMPANIES if customer.lower() in name.lower()), key=str.lower)
    y = _FIRST_RESULT_Y + _RESULT_PX * found.index(customer)
    x = next(x for x in range(600, 1270) if _has(screen, _LINK, (x, y - 6, x + 1, y + 6)))
    return click(x + 30, y)


def _replace(x, y, text):
    return [computer("triple_click", coordinate=[x, y]), type_text(text)]


class RoundupTickets(Workplace, Roundup):
    choices = ["urgent", "bug", "feature", "wish"]
    output_name = "issue"
    replies = 6

    def customise(self, tracker):
        with (tracker / "schema.py").open("a") as schema:
            schema.write(_SCHEMA)
        with (tracker / "initial_data.py").open("a") as data:
            for index, name in enumerate(COMPANIES):
                town = _TOWNS[index % len(_TOWNS)]
                data.write(f"db.getclass('customer').create(name={name!a}, town={town!a})\n")
        (tracker / "html/customer.index.html").write_text(_CUSTOMERS)
        form, before = tracker / "html/issue.item.html", '<tr>\n <th i18n:translate="">Superseder'
        form.write_text(form.read_text().replace(before, _FIELDS + before))

    def row(self, number, company, day, choice, remark, chance):
        return {
            "title": f"{chance.choice(FAULTS)} at desk {number}",
            "customer": company,
            "priority": choice,
            "deadline": _written(day),
            "access": remark,
        }

    def own_job(self):
        return {
            "job": "tickets",
            "key": "{title}",
            "optional": ["access"],
            "instruction": INSTRUCTION,
            "start_url": f"{self.url}/tracker/customer",
            "output_schema": output_schema("issue", "integer"),
            "check": CHECK.replace("URL", self.url),
        }

    def entered(self):
        records = self.sql("""
            SELECT _title, _customer._name, _priority._name, _deadline, _access, _issue.id
            FROM _issue
            LEFT JOIN _customer ON _customer.id = _customer
            LEFT JOIN _priority ON _priority.id = _priority
        """)
        return [
            (*first, day and _written(datetime.date.fromisoformat(day[:8])), access or "", own)
            for *first, day, access, own in records
        ]

    def reply(self, seen, row):
        if seen.screen is None:
            return screenshot()
        screen = seen.screen.open().convert("RGB")
        has_message = screen.getpixel((700, 200)) == _MESSAGE
        has_form = _has(screen, _LABEL, (170, 310, 268, 470))
        if screen.getpixel((150, 500)) == _WHITE:  # The side bar is short until a sign-in.
            return _replace(60, 304, f"{USER}\t{{{{secret:PASSWORD}}}}\n")
        if has_form and has_message:
            [(number,)] = self.sql("SELECT id FROM _issue WHERE _title = ?", row["title"])
            return json.dumps({"issue": number})
        if has_form and any(row["title"] in each.input.get("text", "") for each in seen.history):
            return click(330, 433)
        if has_form:
            deadline = datetime.date(*time.strptime(row["deadline"], "%d %B %Y")[:3])
            return [
                *_replace(500, 187, f"{row['title']}\t{row['priority']}"),
                *_replace(700, 231, f"{deadline}\t{row['access']}"),
            ]
        if screen.getpixel((1260, 204)) == _HEADER:
            return _click_on_result(screen, row["customer"])
        return _replace(300, 184 + _MESSAGE_PX * has_message, row["customer"] + "\n")
