"""An application with a job to do in it, and what the three sheets and policies share."""

import csv
import datetime
import json
import random

from tests.support.third_party import USER

TRIAL = 5
"""The first rows, which between them have each kind of cell."""
# The first five are those of a trial. A search for most of them finds another one first.
COMPANIES = [
    *("Acme", "Müller & Söhne", "Phil Brown", "Nordic Paper", "Delta Foods"),
    *("AB Acme Nordic", "Acme Ltd", "Acme Holdings", "Gebr. Müller & Söhne", "Philip Brown"),
    *("Phil Browne", "Baltic Nordic Paper", "Nordic Paper Mill", "Blue Delta Foods", "Delta"),
    "Société Générale d'Outillage",
]
REMARKS = ["Ring twice", "Side door", "Ask for Zoë", "After lunch", "Fragile, keep dry", "Gate B"]
_TRIAL_DAYS = [(2027, 3, 24), (2027, 11, 5), (2028, 2, 17), (2027, 4, 9), (2027, 12, 30)]
SIGN_IN = f"If you are asked to sign in, do so as {USER} with the password {{{{secret:PASSWORD}}}}."


class Workplace:
    """To be mixed with a `ThirdPartyApplication`. A row's key is its first cell."""

    tools = None
    """Those that its policy uses, if not the default ones."""
    choices: list[str]
    output_name: str
    replies: int
    """How many its policy takes for a row."""

    def row(self, number, company, day, choice, remark, chance):
        raise NotImplementedError

    def own_job(self):
        raise NotImplementedError

    def entered(self):
        """From its database: each record as its row's cells, and then its own number or code."""
        raise NotImplementedError

    def reply(self, seen, row):
        """What a model would do next. It keeps no place, so it can take over anywhere."""
        raise NotImplementedError

    def rows(self, size, seed=1):
        chance, rows = random.Random(seed), []
        for index in range(size):
            if index < TRIAL:
                company, day = COMPANIES[index], datetime.date(*_TRIAL_DAYS[index])
                choice = self.choices[index % len(self.choices)]
                remark = "" if index % 2 else REMARKS[index]
            else:
                company, choice = chance.choice(COMPANIES), chance.choice(self.choices)
                day = datetime.date(2027, 2, 1) + datetime.timedelta(chance.randrange(600))
                remark = chance.choice(REMARKS) if chance.random() < 0.6 else ""
            rows.append(self.row(4101 + 7 * index, company, day, choice, remark, chance))
        return rows

    def job(self, **changes):
        shared = {"allow_hosts": [f"127.0.0.1:{self.port}"], "secrets": ["PASSWORD"]}
        tools = {"tools": self.tools} if self.tools else {}
        return self.own_job() | shared | tools | {"max_steps": 40} | changes


def output_schema(name, kind):
    return {"type": "object", "properties": {name: {"type": kind}}, "required": [name]}


def write_files(folder, rows, job):
    with (folder / "rows.csv").open("w", newline="", encoding="utf-8") as sheet:
        writer = csv.DictWriter(sheet, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    (folder / "job.json").write_text(json.dumps(job, indent=2))


def key_of_row(row):
    return next(iter(row.values()))
