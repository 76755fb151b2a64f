"""Purchase orders in Django's admin, whose supplier is chosen by autocomplete."""

import datetime
import json
import re

from deskfleet.standin import give_up
from tests.support.django_admin import TERMS, DjangoAdmin, create_tables
from tests.support.routine_scenarios.browser_policy import READ, ReadPage
from tests.support.routine_scenarios.workplace import COMPANIES, SIGN_IN, Workplace, output_schema
from tests.support.third_party import USER

ADD_ORDER = """\
Add a purchase order with the reference {reference}.
Supplier: {supplier}
Amount: {amount}
Due (day/month/year): {due}
Terms: {terms}
Note, if any: {note}"""
INSTRUCTION = f"{ADD_ORDER}\nGive the code that the new order gets. {SIGN_IN}"
CHECK = """\
IFS=/ read -r day month year <<<{due}
deskfleet-page URL/admin/support/purchaseorder/ reference={reference} due="$year-$month-$day" \\
  note={note} --row {reference} {supplier} {amount} {terms}
"""
_DATE = "%d/%m/%Y"


def code_of(record_id):
    return f"PO-{record_id + 70200}"


def extend(site, supplier_model):
    """Runs in the server."""
    from django.db import models

    class PurchaseOrder(models.Model):
        reference = models.CharField(max_length=20, db_index=True)
        supplier = models.ForeignKey(supplier_model, models.PROTECT)
        amount = models.DecimalField(max_digits=9, decimal_places=2)
        due = models.DateField()
        terms = models.CharField(max_length=20, choices=[(each, each) for each in TERMS])
        note = models.CharField(max_length=80, blank=True)

        class Meta:
            app_label = "support"

        def __str__(self):
            return code_of(self.pk)

    columns = ["__str__", "reference", "supplier", "amount", "due", "terms", "note"]
    site.register(PurchaseOrder, list_display=columns, autocomplete_fields=["supplier"])
    create_tables(PurchaseOrder)
    for name in COMPANIES:
        supplier_model.objects.get_or_create(name=name)


class DjangoOrders(Workplace, DjangoAdmin):
    extension = __name__
    tools = ["browser"]
    choices = TERMS
    output_name = "code"
    replies = 5

    def row(self, number, company, day, choice, remark, chance):
        return {
            "reference": f"REQ-{number}",
            "supplier": company,
            "amount": f"{chance.randrange(1000, 500_000) / 100:.2f}",
            "due": day.strftime(_DATE),
            "terms": choice,
            "note": remark,
        }

    def own_job(self):
        return {
            "job": "orders",
            "key": "{reference}",
            "optional": ["note"],
            "instruction": INSTRUCTION,
            "start_url": f"{self.url}/admin/support/purchaseorder/add/",
            "account": "purchasing",
            "output_schema": output_schema("code", "string"),
            "check": CHECK.replace("URL", self.url),
        }

    def entered(self):
        records = self.sql("""
            SELECT reference, name, printf('%.2f', amount), due, terms, note, orders.id
            FROM support_purchaseorder AS orders
            JOIN support_supplier ON support_supplier.id = supplier_id
        """)
        return [
            (*first, datetime.date.fromisoformat(due).strftime(_DATE), terms, note, code_of(own))
            for *first, due, terms, note, own in records
        ]

    def reply(self, seen, row):
        if not (page := ReadPage.newest(seen)):
            return READ
        if page.has("button", "Log in"):
            fields = {"Username:": USER, "Password:": "{{secret:PASSWORD}}"}
            return [*page.fill(fields), page.click("button", "Log in"), READ]
        if row is None:
            return "I am signed in."
        if added := re.search(r'link "(PO-\d+)".*\n.*was added successfully', page.text):
            return json.dumps({"code": added[1]})
        if not page.has("heading", "Add purchase order"):
            return give_up("I do not know this page.")
        if page.has("option", row["supplier"]):
            return [page.click("option", row["supplier"]), READ]
        if page.has("searchbox"):
            return [page.press("ctrl+a"), page.type(row["supplier"]), READ]
        actions = page.fill(
            {
                "Reference:": row["reference"],
                "Amount:": row["amount"],
                "Due:": "-".join(reversed(row["due"].split("/"))),
                "Terms:": row["terms"],
                "Note:": row["note"],
            }
        )
        if page.value("Supplier:") != row["supplier"]:
            actions += [page.click("combobox", "Supplier:"), page.type(row["supplier"])]
        return [*(actions or [page.click("button", "Save")]), READ]
