"""The text of a PDF, by Poppler's `pdftotext`."""

import subprocess

from agent_pod.desktop_protocol.interface import ActionError
from agent_pod.desktop_protocol.requirements import PATH

_CONVERT_S = 20
_LOOK_INSTEAD = "Open it in the browser to see it."


def is_pdf(content: bytes) -> bool:
    return content[:1024].lstrip().removeprefix(b"\xef\xbb\xbf").startswith(b"%PDF-")


def text_of(content: bytes) -> str:
    """Columns stay side by side. Raises ActionError. Call in a thread."""
    command = ["pdftotext", "-layout", "-enc", "UTF-8", "-", "-"]
    try:
        done = subprocess.run(
            command, input=content, capture_output=True, env={"PATH": PATH}, timeout=_CONVERT_S
        )
    except FileNotFoundError:
        raise ActionError("This desktop cannot read a PDF: it lacks poppler-utils.") from None
    except subprocess.TimeoutExpired:
        raise ActionError(f"This PDF was not read in {_CONVERT_S} s. {_LOOK_INSTEAD}") from None
    if b"Incorrect password" in done.stderr:
        raise ActionError("This PDF is encrypted, and needs a password: `pdftotext -upw PASSWORD`.")
    if done.returncode:
        raise ActionError("This PDF is damaged, and its text cannot be read.")
    pages = done.stdout.decode(errors="replace").split("\f")[:-1]
    if not any(map(str.strip, pages)):
        raise ActionError(f"This PDF has no text, so it may be a scan. {_LOOK_INSTEAD}")
    return "".join(
        f"[Page {number}]\n{page.rstrip()}\n"
        if page.strip()
        else f"[Page {number} has no text, so it may be a scan.]\n"
        for number, page in enumerate(pages, 1)
    )
