"""Tryton, from Debian: an ERP whose web client draws every page in JavaScript."""

from tests.support.third_party import PASSWORD, USER, ThirdPartyApplication

# With its bus on, each signed-in page keeps a long poll open.
SETTINGS = """\
[web]
listen = 127.0.0.1:{port}
root = /usr/share/tryton-sao/www
[database]
uri = sqlite://
path = {folder}
[bus]
allow_subscribe = True
"""


class Tryton(ThirdPartyApplication):
    """It has the module that keeps parties: customers and suppliers."""

    database = "erp.sqlite"
    module = "party"
    """It may be one that a subclass has put in the folder."""

    def start(self):
        (self.folder / "settings").write_text(SETTINGS.format(port=self.port, folder=self.folder))
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / self.database).touch()
        flags = "--config", "settings", "--database", "erp"
        modules = "--update", self.module, "--activate-dependencies"
        # Debian's Python must not find our packages.
        env = {"LC_ALL": "C.UTF-8", "PATH": "/usr/bin", "TRYTONPASSFILE": "password"}
        env["PYTHONPATH"] = str(self.folder)
        self.prepare("trytond-admin", *flags, *modules, "--email", "robot@example.com", env=env)
        self.sql("UPDATE res_user SET login = ? WHERE login = 'admin'", USER)
        self.sql("UPDATE ir_module_config_wizard_item SET state = 'done'")
        self.serve("trytond", *flags, env=env)

    def parties(self):
        """Name, street, postal code and city."""
        return self.sql("""
            SELECT party_party.name, street, postal_code, city FROM party_party
            LEFT JOIN party_address ON party = party_party.id ORDER BY party_party.name
        """)
