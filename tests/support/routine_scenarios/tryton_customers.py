"""Customers in Tryton, each with a parent company that is chosen from a list of completions."""

import datetime
import json
from urllib.parse import quote

from tests.support.routine_scenarios.browser_policy import READ, ReadPage
from tests.support.routine_scenarios.workplace import COMPANIES, SIGN_IN, Workplace, output_schema
from tests.support.third_party import USER
from tests.support.tryton import Tryton

INSTRUCTION = f"""\
Add a party with the name {{name}}.
Parent company, which exists already: {{parent}}
Customer since: {{since}}
Segment: {{segment}}
Delivery note, if any: {{delivery}}
Save it, and give the code that it gets. {SIGN_IN}"""
# A column that the domain fixes with `=` is not shown.
_DOMAIN = quote('[["name","like","{name}"],["delivery","=","{delivery}"]]', safe="{}")
CHECK = f"""\
deskfleet-page "URL/#erp/model/party.party;domain={_DOMAIN}" \\
  --row {{name}} {{parent}} "$(date -d {{since}} +%m/%d/%Y)" {{segment}}
"""
SEGMENTS = ["Retail chain", "Retail", "Wholesale", "Public sector"]
TRADES = ["Corner Shop", "Café Ærø", "Garden Centre", "Book Depot", "Harbour Kiosk"]
_MODULE = {
    "customers.egg-info/PKG-INFO": "Metadata-Version: 1.0\nName: customers\nVersion: 6.0\n",
    "customers.egg-info/entry_points.txt": "[trytond.modules]\ncustomers = customers\n",
    "customers/tryton.cfg": "[tryton]\nversion=6.0.0\ndepends:\n    party\nxml:\n    views.xml\n",
    "customers/__init__.py": f"""\
from trytond.model import fields
from trytond.pool import Pool, PoolMeta

class Party(metaclass=PoolMeta):
    __name__ = "party.party"
    parent_company = fields.Many2One("party.party", "Parent Company")
    since = fields.Date("Customer Since")
    segment = fields.Selection([(None, ""), *((s, s) for s in {SEGMENTS})], "Segment")
    delivery = fields.Char("Delivery Note")

    @staticmethod
    def default_delivery():
        return ""

def register():
    Pool.register(Party, module="customers", type_="model")
""",
    "customers/views.xml": """\
<tryton><data>
  <record model="ir.ui.view" id="form">
    <field name="model">party.party</field>
    <field name="inherit" ref="party.party_view_form"/>
    <field name="name">form</field>
  </record>
  <record model="ir.ui.view" id="tree">
    <field name="model">party.party</field>
    <field name="inherit" ref="party.party_view_tree"/>
    <field name="name">tree</field>
  </record>
</data></tryton>
""",
    "customers/view/form.xml": """\
<data><xpath expr="/form/notebook" position="before">
  <group col="4" colspan="6" id="customer">
    <label name="parent_company"/><field name="parent_company"/>
    <label name="since"/><field name="since"/>
    <label name="segment"/><field name="segment"/>
    <label name="delivery"/><field name="delivery"/>
  </group>
</xpath></data>
""",
    "customers/view/tree.xml": """\
<data><xpath expr="/tree/field[@name='name']" position="after">
  <field name="parent_company"/><field name="since"/><field name="segment"/><field name="delivery"/>
</xpath></data>
""",
}


class TrytonCustomers(Workplace, Tryton):
    """A party has no date of its own, so a small module adds the fields, as is Tryton's way."""

    module = "customers"
    tools = ["browser"]
    choices = SEGMENTS
    output_name = "code"
    replies = 6

    def start(self):
        for name, text in _MODULE.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
        super().start()
        self.sql("UPDATE ir_sequence SET prefix = 'C', padding = 5 WHERE name = 'Party'")
        for index, name in enumerate(COMPANIES, 1):
            insert = "INSERT INTO party_party (name, code, active) VALUES (?, ?, 1)"
            self.sql(insert, name, f"G{index:05}")

    def row(self, number, company, day, choice, remark, chance):
        return {
            "name": f"{chance.choice(TRADES)} {number}",
            "parent": company,
            "since": day.replace(year=day.year - 8).isoformat(),
            "segment": choice,
            "delivery": remark,
        }

    def own_job(self):
        return {
            "job": "customers",
            "key": "{name}",
            "optional": ["delivery"],
            "instruction": INSTRUCTION,
            "start_url": f"{self.url}/#erp/model/party.party",
            "account": "erp",
            # On SQLite it gives two saves at once the same code, and refuses one.
            "max_running": 1,
            "output_schema": output_schema("code", "string"),
            "check": CHECK.replace("URL", self.url),
        }

    def entered(self):
        return self.sql("""
            SELECT own.name, parent.name, own.since, own.segment, own.delivery, own.code
            FROM party_party AS own
            LEFT JOIN party_party AS parent ON parent.id = own.parent_company
            WHERE own.code NOT LIKE 'G%'
        """)

    def reply(self, seen, row):
        if not (page := ReadPage.newest(seen)):
            return READ
        if page.has("textbox", "User name"):
            return [*page.fill({"User name": USER}), page.click("button", "Login"), READ]
        if page.has("textbox", prompt := f"Password for {USER}"):
            return [*page.fill({prompt: "{{secret:PASSWORD}}"}), page.click("button", "OK"), READ]
        if row is None:
            return "I am signed in."
        if not page.has("textbox", "Name:"):
            return [page.click("button", "New"), READ] if page.has("button", "New") else READ
        if code := page.value("Code:"):
            return json.dumps({"code": code})
        if page.has("link", row["parent"]):
            return [page.click("link", row["parent"]), READ]
        actions = page.fill(
            {
                "Name:": row["name"],
                "Customer Since:": f"{datetime.date.fromisoformat(row['since']):%m/%d/%Y}",
                "Segment:": row["segment"],
                "Delivery Note:": row["delivery"],
            }
        )
        # The box holds the name as soon as it is typed, but only a chosen record can be opened.
        is_chosen = page.has("button", "Open the record")
        if not is_chosen or page.value("Parent Company:") != row["parent"]:
            actions.append(page.click("textbox", "Parent Company:"))
            actions += [page.press("ctrl+a")] * bool(page.value("Parent Company:"))
            actions.append(page.type(row["parent"]))
        return [*(actions or [page.click("button", "Save")]), READ]
