"""What the model is told of the desktop's notices.

The sentence is ours. The detail comes from a page, so it is masked, cut and quoted, and cannot pass
for the end of the sentence or for another.
"""

import json
from collections.abc import Callable

from agent_pod.agent.pipeline.messages import visible
from agent_pod.desktop_protocol.interface import Notice, NoticeKind

_DETAIL_CHARS = 300
_SENTENCES = {
    NoticeKind.NO_START_PAGE: "The task's first address did not lead to an ordinary page: {}.",
    NoticeKind.CERTIFICATE_WITHHELD: (
        "A host asked for the task's client certificate, and did not get it, since secret_hosts "
        "does not list that host. The browser's question was {}."
    ),
    NoticeKind.LOGIN_REFUSED: (
        "{} refused the task's login. Do not try it again, which could lock the account."
    ),
    NoticeKind.DIALOG: "The page opened a dialog, which says {}.",
    NoticeKind.LEAVE_DIALOG: "The browser asks whether to leave a page with unsaved changes.",
    NoticeKind.FIELD_HOLDS: "The field now holds {}.",
    NoticeKind.FIELDS_HOLD: "The text went into several fields, which now hold {}.",
    NoticeKind.NOT_READ_BACK: "No field could be read back, so look at what the keys did.",
}


def sentence(notice: Notice, mask: Callable[[str], str]) -> str:
    detail = mask(notice.detail)
    if len(detail) > _DETAIL_CHARS:
        detail = f"{detail[:_DETAIL_CHARS]}…"
    return _SENTENCES[notice.kind].format(visible(json.dumps(detail, ensure_ascii=False)))
