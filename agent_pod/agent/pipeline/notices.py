"""What the model is told of the desktop's notices.

The sentence is ours. The detail comes from a page, so it is masked, cut and quoted, and cannot pass
for the end of the sentence or for another.
"""

import json
from collections.abc import Callable

from agent_pod.agent.pipeline.messages import quoted
from agent_pod.desktop_protocol.interface import Notice, NoticeKind

_DETAIL_CHARS = 300
_HOSTS_NAMED = 5
_SENTENCES = {
    NoticeKind.NO_START_PAGE: "The task's first address did not lead to an ordinary page: {}.",
    NoticeKind.CERTIFICATE_WITHHELD: (
        "A host asked for the task's client certificate, and did not get it, since secret_hosts "
        "does not list that host. The browser's question was {}."
    ),
    NoticeKind.LOGIN_REFUSED: (
        "{} refused the task's login. Do not try it again, which could lock the account."
    ),
    NoticeKind.DOWNLOAD_STARTED: "The download of {} has begun. You will be told when it ends.",
    NoticeKind.DOWNLOAD_COMPLETED: "A download is complete: {}.",
    NoticeKind.DOWNLOAD_FAILED: "The download of {} failed, and no part of it was kept.",
    NoticeKind.FILE_CHOOSER: (
        "A file chooser opened in the home folder. Type the file's path and press Enter."
    ),
    NoticeKind.FOLDER_CHOOSER: (
        "A folder chooser opened in the home folder. Type the folder's path and press Enter. "
        "The browser then asks you to confirm."
    ),
    NoticeKind.SAVE_CHOOSER: (
        "A Save dialog opened in ~/Downloads. Press Enter, or first type a whole new name."
    ),
    NoticeKind.FILE_CHOSEN: "The chooser closed with {} chosen.",
    NoticeKind.NO_FILE_CHOSEN: "The chooser closed with nothing chosen.",
    NoticeKind.CHOOSER_CANCELLED: (
        "The page asked for a file, and its chooser was cancelled. To attach one of the task's "
        "files, use file_upload on the file input or on the button that opened the chooser."
    ),
    NoticeKind.SAVE_CANCELLED: (
        "The page opened a Save dialog, which the browser toolset cannot use. It was cancelled, "
        "and no file was saved."
    ),
    NoticeKind.TAB_OPENED: "The page opened a new tab or window for {}.",
    NoticeKind.TAB_CLOSED: "A tab or window of the browser closed.",
    NoticeKind.TAB_CRASHED: "A page crashed, and what it had not saved is lost. Reload it.",
    NoticeKind.OTHER_PROGRAM: (
        "The link {} is for another program, not for the browser. Unless such a program "
        "opens, it does nothing, and sends nothing."
    ),
    NoticeKind.BLOCKED: "The browser blocked something that the page tried. Its reason: {}.",
    NoticeKind.BROWSER_UI_CLOSED: (
        "The browser opened its own {}, which the browser tools cannot operate. It was closed "
        "with nothing chosen."
    ),
    NoticeKind.DIALOG: "The page opened a dialog, which says {}.",
    NoticeKind.LEAVE_DIALOG: "The browser asks whether to leave a page with unsaved changes.",
    NoticeKind.FIELD_HOLDS: "The field now holds {}.",
    NoticeKind.FIELDS_HOLD: "The text went into several fields, which now hold {}.",
    NoticeKind.FIELD_CHANGED: "The page then changed the field that was typed in, to {}.",
    NoticeKind.NOT_READ_BACK: "No field could be read back, so look at what the keys did.",
}


def sentence(notice: Notice, mask: Callable[[str], str]) -> str:
    detail = mask(notice.detail)
    if len(detail) > _DETAIL_CHARS:
        detail = f"{detail[:_DETAIL_CHARS]}…"
    return _SENTENCES[notice.kind].format(quoted(detail))


def on_refused_hosts(hosts: list[str], mask: Callable[[str], str]) -> str:
    """A page whose request is refused often just does nothing."""
    named = ", ".join(json.dumps(mask(host)) for host in hosts[:_HOSTS_NAMED])
    more = f" and {len(hosts) - _HOSTS_NAMED} more" if hosts[_HOSTS_NAMED:] else ""
    return (
        f"Requests to {named}{more} were refused: this task may not reach them. That matters only "
        "if something that you need does not load or work, and then trying again will not help."
    )
