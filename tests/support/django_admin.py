"""Django's admin, from PyPI. It keeps invoices, and lets the same one be entered again and again.

This module is also its settings, its models, its URLs and, when run, its server.
"""

import csv
import os
import sys
from pathlib import Path

from tests.support.third_party import PASSWORD, USER, ThirdPartyApplication

# Typing the start of a name finds the wrong one first.
TERMS = ["Net 30 end of month", "Net 30", "Net 300", "On receipt"]
SUPPLIERS = ["Acme Holdings", "Acme Ltd", "Müller & Söhne", "Société Générale d'Outillage"]
urlpatterns = []


class DjangoAdmin(ThirdPartyApplication):
    database = "django.db"

    def start(self):
        root = {"PYTHONPATH": str(Path(__file__).parents[2])}
        self.serve(sys.executable, "-m", __name__, str(self.port), env=os.environ | root)

    def invoices(self):
        """Number, amount, due date, terms, supplier, notes and the scan's bytes."""
        rows = self.sql("""
            SELECT number, amount, due, terms, name, notes, scan FROM support_invoice
            LEFT JOIN support_supplier ON support_supplier.id = supplier_id ORDER BY number
        """)
        return [(*row, (self.folder / scan).read_bytes() if scan else None) for *row, scan in rows]


def _configure():
    import django
    from django.conf import settings

    contrib = ("admin", "auth", "contenttypes", "sessions", "messages", "staticfiles")
    processors = [
        "django.template.context_processors.request",
        "django.contrib.auth.context_processors.auth",
        "django.contrib.messages.context_processors.messages",
    ]
    settings.configure(
        DEBUG=True,
        SECRET_KEY="made-up",
        ROOT_URLCONF=__name__,
        STATIC_URL="/static/",
        MEDIA_URL="/media/",
        MEDIA_ROOT=Path.cwd(),
        DEFAULT_AUTO_FIELD="django.db.models.AutoField",
        DATABASES={
            "default": {
                "ENGINE": "django.db.backends.sqlite3",
                "NAME": DjangoAdmin.database,
                # Or else two saves at once fail with "database is locked".
                "OPTIONS": {"transaction_mode": "IMMEDIATE", "timeout": 60},
            }
        },
        INSTALLED_APPS=[*(f"django.contrib.{name}" for name in contrib), "tests.support"],
        PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
        MIDDLEWARE=[
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.middleware.csrf.CsrfViewMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
            "django.contrib.messages.middleware.MessageMiddleware",
        ],
        TEMPLATES=[
            {
                "BACKEND": "django.template.backends.django.DjangoTemplates",
                "APP_DIRS": True,
                "OPTIONS": {"context_processors": processors},
            }
        ],
    )
    django.setup()


def _serve(port):
    _configure()

    from django.contrib import admin
    from django.contrib.auth.models import User
    from django.core.management import call_command
    from django.core.validators import MinValueValidator
    from django.db import connection, models
    from django.http import HttpResponse
    from django.urls import path, re_path
    from django.views import static

    class Supplier(models.Model):
        name = models.CharField(max_length=50)

        class Meta:
            app_label = "support"
            ordering = ["name"]

        def __str__(self):
            return self.name

    class Invoice(models.Model):
        number = models.CharField(max_length=20)
        amount = models.IntegerField(validators=[MinValueValidator(lambda: 1)])
        due = models.DateField(null=True, blank=True)
        terms = models.CharField(max_length=20, blank=True, choices=[(t, t) for t in TERMS])
        supplier = models.ForeignKey(Supplier, models.PROTECT, null=True, blank=True)
        notes = models.TextField(blank=True)
        scan = models.FileField(upload_to="scans", blank=True)

        class Meta:
            app_label = "support"

        def __str__(self):
            return self.number

    columns = ["number", "amount", "due", "terms", "supplier", "notes", "scan"]

    @admin.action(description="Export as CSV")
    def export(model_admin, request, invoices):
        response = HttpResponse(content_type="text/csv; charset=utf-8")
        response["Content-Disposition"] = 'attachment; filename="invoices.csv"'
        rows = [[getattr(invoice, column) for column in columns] for invoice in invoices]
        csv.writer(response).writerows([columns, *rows])
        return response

    admin.site.register(Supplier, search_fields=["name"])
    admin.site.register(
        Invoice, list_display=columns, autocomplete_fields=["supplier"], actions=[export]
    )
    scans = admin.site.admin_view(static.serve)
    urlpatterns.append(path("admin/", admin.site.urls))
    urlpatterns.append(re_path("^media/(?P<path>scans/.*)", scans, {"document_root": "."}))
    call_command("migrate", verbosity=0)
    with connection.schema_editor() as editor:
        editor.create_model(Supplier)
        editor.create_model(Invoice)
    Supplier.objects.bulk_create(Supplier(name=name) for name in SUPPLIERS)
    User.objects.create_superuser(USER, password=PASSWORD)
    call_command("runserver", f"127.0.0.1:{port}", use_reloader=False)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
