"""Django's admin, from PyPI. It keeps invoices, and lets the same one be entered again and again.

This module is also its settings, its models, its URLs and, when run, its server.
"""

import base64
import csv
import hashlib
import importlib
import json
import os
import sys
import time
from pathlib import Path
from typing import NamedTuple

from tests.support.third_party import PASSWORD, USER, ThirdPartyApplication

# Typing the start of a name finds the wrong one first.
TERMS = ["Net 30 end of month", "Net 30", "Net 300", "On receipt"]
SUPPLIERS = ["Acme Holdings", "Acme Ltd", "Müller & Söhne", "Société Générale d'Outillage"]
# Six would turn up by chance in a search of the records.
CODE_DIGITS = 8
DRAFTS = """\
const row = new URLSearchParams(location.search).get("row") ?? "";
if (localStorage.draft) fetch("/draft/?" + new URLSearchParams({row, draft: localStorage.draft}));
addEventListener("change", ({target}) => {
  if (target.name == "number") localStorage.draft = target.value;
});
"""
urlpatterns = []


class Event(NamedTuple):
    """A line of the application's own log.

    sign_in        `detail` is the session's cookie
    failed         a wrong password, or with the `detail` "code" a wrong code
    password       a password was sent, right or wrong, with no code
    code           `detail` was sent as a one-use code
    signed_out     a sign-in ended the user's other session
    ended_session  a request for the path `detail` came with a session that had been ended
    draft          a page found `detail` in localStorage
    message        a page was sent `detail` in the `messages` cookie

    For the last two, `who` is the page's `?row=`. Otherwise it is the user, if known.
    """

    at: float
    kind: str
    who: str
    detail: str


def password_of(user):
    return PASSWORD if user == USER else f"{PASSWORD}-of-{user}"


def key_of(user):
    """Of the user's TOTP device."""
    return hashlib.sha256(f"made-up key of {user}".encode()).digest()[:20]


def seed_of(user):
    return base64.b32encode(key_of(user)).decode()


class DjangoAdmin(ThirdPartyApplication):
    """With `code_period_s` it is behind django-otp: the password first, and then a one-use code.

    With `one_session`, a sign-in ends the user's other sessions. With `drafts`, the form keeps its
    number in localStorage, and `/remind/?row=X` leaves a message for the next page.
    """

    database = "django.db"
    extension = None
    """The name of a module, whose `extend(site, supplier_model)` adds to the admin."""

    def __init__(self, users=(USER,), code_period_s=None, one_session=False, drafts=False, **place):
        super().__init__(**place)
        self.users, self.code_period_s = users, code_period_s
        self._options = json.dumps(
            [self.port, users, code_period_s, one_session, drafts, self.extension]
        )

    def start(self):
        root = {"PYTHONPATH": str(Path(__file__).parents[2])}
        self.serve(sys.executable, "-m", __name__, self._options, env=os.environ | root)

    def otpauth_url(self, user=USER):
        query = f"secret={seed_of(user)}&digits={CODE_DIGITS}&period={self.code_period_s}"
        return f"otpauth://totp/{user}?{query}"

    def end_sessions(self):
        self.sql("DELETE FROM django_session")

    def change_password(self, password, user=USER):
        """Django then ends the user's sessions."""
        hashed = f"md5${'salt' * 6}${hashlib.md5(('salt' * 6 + password).encode()).hexdigest()}"
        self.sql("UPDATE auth_user SET password = ? WHERE username = ?", hashed, user)

    def events(self, *kinds):
        rows = self.sql("SELECT at, kind, who, detail FROM support_event ORDER BY id")
        return [event for event in map(Event._make, rows) if event.kind in kinds]

    def invoices(self):
        """Number, amount, due date, terms, supplier, notes and the scan's bytes."""
        rows = self.sql("""
            SELECT number, amount, due, terms, name, notes, scan FROM support_invoice
            LEFT JOIN support_supplier ON support_supplier.id = supplier_id ORDER BY number
        """)
        return [(*row, (self.folder / scan).read_bytes() if scan else None) for *row, scan in rows]


def create_tables(*models):
    """In the server. One that starts again has them already."""
    from django.db import connection

    with connection.schema_editor() as editor:
        for model in models:
            if model._meta.db_table not in connection.introspection.table_names():
                editor.create_model(model)


def _log(kind, who="", detail=""):
    from django.db import connection

    with connection.cursor() as cursor:
        cursor.execute(
            "INSERT INTO support_event (at, kind, who, detail) VALUES (%s, %s, %s, %s)",
            [time.time(), kind, str(who), detail],
        )


def log_requests(respond):
    """A middleware."""
    from django.contrib.messages.storage.cookie import CookieStorage

    def log_and_respond(request):
        if "sessionid" in request.COOKIES and not request.user.is_authenticated:
            _log("ended_session", detail=request.path)
        if code := request.POST.get("otp_token"):
            _log("code", request.POST["username"], code)
        elif "password" in request.POST:
            _log("password", request.POST["username"])
        for message in CookieStorage(request):
            _log("message", request.GET.get("row", ""), str(message))
        return respond(request)

    return log_and_respond


def _log_sign_ins(one_session):
    from django.contrib.auth.signals import user_logged_in, user_login_failed
    from django.contrib.sessions.models import Session
    from django_otp.forms import otp_verification_failed

    def signed_in(request, user, **_):
        own = request.session.session_key
        _log("sign_in", user, own)
        for other in Session.objects.exclude(pk=own) if one_session else ():
            if other.get_decoded().get("_auth_user_id") == str(user.pk):
                other.delete()
                _log("signed_out", user)

    def wrong_password(credentials, **_):
        _log("failed", credentials["username"])

    def wrong_code(user, **_):
        _log("failed", user, "code")

    user_logged_in.connect(signed_in, weak=False)
    user_login_failed.connect(wrong_password, weak=False)
    otp_verification_failed.connect(wrong_code, weak=False)


def _draft_routes():
    from django.contrib import messages
    from django.http import HttpResponse
    from django.urls import path

    def found(request):
        _log("draft", request.GET["row"], request.GET["draft"])
        return HttpResponse()

    def remind(request):
        messages.warning(request, f"Send {request.GET['row']} for approval.")
        return HttpResponse("You will be reminded.")

    return [
        path("drafts.js", lambda _: HttpResponse(DRAFTS, content_type="text/javascript")),
        path("draft/", found),
        path("remind/", remind),
    ]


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
        INSTALLED_APPS=[
            *(f"django.contrib.{name}" for name in contrib),
            *("django_otp", "django_otp.plugins.otp_totp", "tests.support"),
        ],
        # So that every attempt is judged, and counted.
        OTP_TOTP_THROTTLE_FACTOR=0,
        OTP_TOTP_SYNC=False,
        PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
        MIDDLEWARE=[
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.middleware.csrf.CsrfViewMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
            "django_otp.middleware.OTPMiddleware",
            "django.contrib.messages.middleware.MessageMiddleware",
            f"{__name__}.log_requests",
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


def _serve(port, users, code_period_s, one_session, drafts, extension):
    _configure()

    from django.contrib import admin
    from django.contrib.auth.models import User
    from django.core.management import call_command
    from django.core.validators import MinValueValidator
    from django.db import connection, models
    from django.http import HttpResponse
    from django.urls import path, re_path
    from django.views import static
    from django_otp.admin import OTPAdminSite
    from django_otp.plugins.otp_totp.models import TOTPDevice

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

    class InvoiceAdmin(admin.ModelAdmin):
        list_display = columns
        autocomplete_fields = ["supplier"]
        actions = [export]

        class Media:
            js = ["/drafts.js"] if drafts else []

    admin.site.unregister(TOTPDevice)
    site = OTPAdminSite() if code_period_s else admin.site
    site.register(Supplier, search_fields=["name"])
    site.register(Invoice, InvoiceAdmin)
    scans = site.admin_view(static.serve)
    urlpatterns.append(re_path("^media/(?P<path>scans/.*)", scans, {"document_root": "."}))
    call_command("migrate", verbosity=0)
    create_tables(Supplier, Invoice)
    connection.cursor().execute(
        "CREATE TABLE IF NOT EXISTS support_event (id INTEGER PRIMARY KEY, at, kind, who, detail)"
    )
    for name in SUPPLIERS:
        Supplier.objects.get_or_create(name=name)
    if extension:
        importlib.import_module(extension).extend(site, Supplier)
    urlpatterns.extend([path("admin/", site.urls), *_draft_routes()])
    for name in () if User.objects.exists() else users:
        user = User.objects.create_superuser(name, password=password_of(name))
        if code_period_s:
            device = {"key": key_of(name).hex(), "step": code_period_s, "digits": CODE_DIGITS}
            TOTPDevice.objects.create(user=user, name="Phone", **device)
    _log_sign_ins(one_session)
    call_command("runserver", f"127.0.0.1:{port}", use_reloader=False)


if __name__ == "__main__":
    _serve(*json.loads(sys.argv[1]))
