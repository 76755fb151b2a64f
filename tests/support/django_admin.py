"""Django's admin on loopback, as an application that we did not write.

It keeps invoices, and lets the same one be entered any number of times. This module is also its
settings, its URLs and, when run, its server.
"""

import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.services import free_port, listens, wait_until

USER, PASSWORD = "robot", "made-up-password"
urlpatterns = []


@dataclass
class DjangoAdmin:
    url: str
    database: Path

    def invoices(self):
        """By the application's own database, in the order entered."""
        with closing(sqlite3.connect(self.database)) as connection:
            return connection.execute("SELECT number, amount FROM support_invoice").fetchall()


@contextmanager
def django_admin(folder):
    port, database = free_port(), folder / "django.db"
    command = [sys.executable, "-m", __name__, str(port), str(database)]
    with (folder / "django.log").open("w") as log:
        server = subprocess.Popen(command, cwd=Path(__file__).parents[2], stdout=log, stderr=log)
    try:
        wait_until(lambda: listens(port), "Django to listen")
        yield DjangoAdmin(f"http://127.0.0.1:{port}", database)
    finally:
        server.kill()
        server.wait()


def _serve(port, database):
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
        DEFAULT_AUTO_FIELD="django.db.models.AutoField",
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": database}},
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

    from django.contrib import admin
    from django.contrib.auth.models import User
    from django.core.management import call_command
    from django.core.validators import MinValueValidator
    from django.db import connection, models
    from django.urls import path

    class Invoice(models.Model):
        number = models.CharField(max_length=20)
        amount = models.IntegerField(validators=[MinValueValidator(lambda: 1)])

        class Meta:
            app_label = "support"

    admin.site.register(Invoice, list_display=["number", "amount"])
    urlpatterns.append(path("admin/", admin.site.urls))
    call_command("migrate", verbosity=0)
    with connection.schema_editor() as editor:
        editor.create_model(Invoice)
    User.objects.create_superuser(USER, password=PASSWORD)
    call_command("runserver", f"127.0.0.1:{port}", use_reloader=False)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
