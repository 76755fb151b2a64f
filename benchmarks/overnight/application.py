"""The purchase orders of `django_orders`, with their sheet, their job, and what can go wrong.

Files in the application's folder tell its server what to do, so that they outlast a restart.
"""

import time
from contextlib import suppress
from pathlib import Path

from tests.support.routine_scenarios import django_orders
from tests.support.third_party import USER

ORDERS = "/admin/support/purchaseorder/"
INSTRUCTION = f"""\
{django_orders.ADD_ORDER}
To see whether an order exists, open {ORDERS}?reference= with its reference.
If you are asked to sign in, do so as {USER} with the password {{{{secret:PASSWORD}}}} and \
the code {{{{totp:SEED}}}}."""
FORMS = [
    {"reference": "Reference", "supplier": "Supplier", "amount": "Amount", "due": "Due"},
    {"due": "Pay by", "amount": "Net amount", "reference": "Reference", "supplier": "Vendor"},
    {"due": "Pay by", "amount": "Net amount", "reference": "Reference", "supplier": "Vendor"}
    | {"is_checked": "Details are complete"},
    {"supplier": "Supplier", "reference": "Our reference", "due": "Due date", "amount": "Total"},
]
"""Each one's fields and labels, before the terms and the note. The box is new, and required."""
_ODD_NOTES = ['Say "urgent"', "5% off & <b>more</b>", "O'Neil's $HOME; `id`", "a\\b {c} #1", "007"]
_LONGEST_PAUSE_S = 60

UNAVAILABLE, FORM = "unavailable", "form"
PAUSE, PAUSED = "pause", "paused"
"""The next save renames the first to the second, writes its reference there, and waits until that
file is gone. The first says whether it waits `before` saving, and is then dropped, or `after`."""


class OrderOffice(django_orders.DjangoOrders):
    extension = __name__

    def __init__(self, **place):
        super().__init__(code_period_s=30, **place)
        for name in (UNAVAILABLE, PAUSE, PAUSED):
            (self.folder / name).unlink(missing_ok=True)

    def row(self, number, company, day, choice, remark, chance):
        if remark and chance.random() < 0.1:
            remark = chance.choice(_ODD_NOTES)
        # Most references begin another: REQ-195, REQ-195-1, REQ-195/B and REQ-1950.
        stem, ending = divmod(number // 7, 3)
        reference = f"REQ-{stem}{('', '-1', '/B')[ending]}"
        return super().row(number, company, day, choice, remark, chance) | {"reference": reference}

    def own_job(self):
        look_up = f"deskfleet-page {self.url}{ORDERS} reference={{reference}}"
        job = super().own_job()
        del job["output_schema"]
        return job | {
            "instruction": INSTRUCTION,
            "already_done": f"{look_up} --has-row {{reference}}",
        }

    def count(self):
        return self.sql("SELECT count(*) FROM support_purchaseorder")[0][0]

    def tell(self, name, text=""):
        (new := self.folder / f"{name}.new").write_text(text)
        new.rename(self.folder / name)

    def change_form(self):
        self.tell(FORM, str(_form_number(self.folder) + 1))


def _form_number(folder):
    return int((folder / FORM).read_text()) if (folder / FORM).exists() else 0


def extend(site, supplier_model):
    """Runs in the server."""
    from django import forms
    from django.apps import apps
    from django.conf import settings
    from django.contrib import admin

    django_orders.extend(site, supplier_model)
    model = apps.get_model("support", "PurchaseOrder")

    class OrderAdmin(admin.ModelAdmin):
        list_display = site.get_model_admin(model).list_display
        list_per_page = 10
        show_full_result_count = False

        def get_fields(self, request, obj=None):
            return [*request.labels, "terms", "note"]

        def get_form(self, request, obj=None, **options):
            box = request.labels.get("is_checked")
            more = {"is_checked": forms.BooleanField(label=box)} if box else {}
            form = type("OrderForm", (forms.ModelForm,), more)
            return super().get_form(request, obj, form=form, labels=request.labels, **options)

    site.unregister(model)
    site.register(model, OrderAdmin)
    settings.MIDDLEWARE.insert(0, f"{__name__}.obey_files")


def obey_files(respond):
    """A middleware."""
    from django.http import HttpResponse

    def pause(request):
        Path(PAUSED).write_text(f"{request.POST['reference']}\n")
        deadline = time.monotonic() + _LONGEST_PAUSE_S
        while Path(PAUSED).exists() and time.monotonic() < deadline:
            time.sleep(0.05)

    def answer(request):
        unavailable = HttpResponse("<h1>503 Service Unavailable</h1>", status=503)
        if Path(UNAVAILABLE).exists():
            return unavailable
        request.labels, when = FORMS[_form_number(Path()) % len(FORMS)], None
        if request.method == "POST" and "reference" in request.POST:
            with suppress(FileNotFoundError):
                when = Path(PAUSE).rename(PAUSED).read_text()
        response = unavailable if when == "before" else respond(request)
        if when:
            pause(request)
        return response

    return answer
