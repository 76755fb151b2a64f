"""What a schedule's pod runs: `deskfleet submit`, with the period in which the run was due."""

import os
import re
import shutil
import sys
import time
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

given = os.environ
if folder := given.get("CONFIG_MAP"):
    # Its files are links into a hidden folder, which no task may attach files from.
    for file in Path(folder).iterdir():
        if file.is_file():
            shutil.copyfile(file, file.name)

batch, period_flags = given["SCHEDULE"], []
if given.get("PERIOD_NAME"):
    # A CronJob names each Job after the minute at which it was due. So a pod that starts late, or
    # is tried again after midnight, keeps its period.
    due = re.fullmatch(re.escape(given["CRON_JOB"]) + r"-(\d{8,9})", given["JOB"])
    moment = time.time()
    # A name that was given by hand may end in a date, which as minutes is decades ago.
    if due and abs(int(due[1]) * 60 - moment) < 400 * 86_400:
        moment = int(due[1]) * 60
    local = datetime.fromtimestamp(moment, ZoneInfo(given["TIME_ZONE"]))
    period = local.strftime(given["PERIOD_FORMAT"])
    batch, period_flags = f"{batch}-{period}", ["--set", f"{given['PERIOD_NAME']}={period}"]

os.execvp("deskfleet", ["deskfleet", "submit", "--batch", batch, *period_flags, *sys.argv[1:]])
