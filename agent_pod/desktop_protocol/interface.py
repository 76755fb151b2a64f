"""What the agent can ask of a desktop.

Cancelling a call stops its work in the desktop and lets go of every key and button.
"""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Annotated, Literal, Protocol

from pydantic import BaseModel, BeforeValidator, Field, NonNegativeInt

from deskfleet.errors import DeskfleetError
from deskfleet.schema.actions import Action, Point
from deskfleet.schema.session import BrowserSession

Size = tuple[int, int]
Place = Point | Literal["focus"]
"""Of a press: a point of the screenshot, or whatever has the keyboard."""

PKCS12_PASSWORD = "deskfleet"
"""It protects nothing: the browser's tool reads no such file without one."""
MAX_NOTICES = 10
MAX_DOWNLOADS = 200
DOWNLOADS = "Downloads"
PARTIAL_SUFFIX = ".crdownload"
LOADING_CAP_S = 30.0
"""How long an action waits for what it set loading."""


class DesktopError(DeskfleetError):
    """The desktop cannot start, or has died. The text names the part, for a person."""


class ActionError(DeskfleetError):
    """The desktop is fine, but did not do this. The text tells the model why."""


class StaleScreenError(ActionError):
    """What lies under the target is no longer what the last screenshot showed."""


class UntypeableError(ActionError):
    """No key was sent, since these characters would not arrive exactly. The text says only why."""

    def __init__(self, reason: str, characters: str) -> None:
        super().__init__(reason)
        self.characters = "".join(dict.fromkeys(characters))


class InputStoppedError(ActionError):
    """The desktop did something unforeseen, or text did not arrive. The text says only what."""

    def __init__(self, reason: str, done: int = 0) -> None:
        super().__init__(reason)
        self.done = done
        """How many characters, or key combinations, had been sent."""


class TextPart(BaseModel):
    """What the desktop cannot tell from text that is only a part of what the model types."""

    is_secret: bool = False
    more_follows: bool = False
    """Something other than line breaks."""


def input_limit_s(action: Action) -> float:
    """The desktop begins no more of an action after this long. It allows for a person's pace."""
    return 120 + (action.duration or 0) + 0.2 * len(action.text or "") * action.repeat


class NoticeKind(StrEnum):
    DIALOG = auto()
    NO_START_PAGE = auto()
    LOGIN_REFUSED = auto()
    CERTIFICATE_WITHHELD = auto()
    LEAVE_DIALOG = auto()
    FIELD_HOLDS = auto()
    FIELDS_HOLD = auto()
    FIELD_CHANGED = auto()
    NOT_READ_BACK = auto()
    DOWNLOAD_STARTED = auto()
    DOWNLOAD_COMPLETED = auto()
    DOWNLOAD_FAILED = auto()
    FILE_CHOOSER = auto()
    FOLDER_CHOOSER = auto()
    SAVE_CHOOSER = auto()
    FILE_CHOSEN = auto()
    NO_FILE_CHOSEN = auto()
    CHOOSER_CANCELLED = auto()
    SAVE_CANCELLED = auto()
    TAB_OPENED = auto()
    TAB_CLOSED = auto()
    TAB_CRASHED = auto()
    OTHER_PROGRAM = auto()
    BLOCKED = auto()
    BROWSER_UI_CLOSED = auto()


class Notice(BaseModel):
    """Something that happened, and that a screenshot shows badly or not at all."""

    kind: NoticeKind
    """The agent has a sentence for each."""
    detail: str = ""
    """The page's words, a file's name or an address. It is quoted, and never believed."""


class PageLoad(BaseModel):
    """How opening a page went. Over TLS, only the browser can tell."""

    url: str
    """The last that was asked for, after any redirects."""
    status: int | None = None
    """Of its server's answer."""
    silent: bool = False
    """Its server took too long, or hung up."""
    is_download: bool = False
    """The tab then keeps the page that it had."""
    problem: str | None = None


class HttpLogin(BaseModel):
    """For a host's own challenge: Basic, Digest or NTLM."""

    user: str = Field(repr=False)
    password: str = Field(repr=False)
    hosts: list[str]
    """Those that may get it, as in `allow_hosts`."""


class ClientIdentity(BaseModel):
    """A client certificate and its key."""

    pkcs12: str = Field(repr=False)
    """In Base64, under `PKCS12_PASSWORD`."""
    hosts: list[str]


class StartSettings(BaseModel, frozen=True):
    """What a desktop is started with. A task that wants others restarts it."""

    screen: Size = (1280, 800)
    timezone: str | None = None
    locale: str | None = None


class TaskSettings(BaseModel):
    """What a warm desktop cannot know. Programs read the first three as they start."""

    timezone: str | None = None
    locale: str | None = None
    identity: ClientIdentity | None = None
    login: HttpLogin | None = None
    allow_hosts: list[str] = []
    """Only to tell the agent's loopback from the desktop's own. The proxy is what judges."""
    records_console: bool = False
    records_network: bool = False

    def at_start(self, screen: Size) -> StartSettings:
        return StartSettings(screen=screen, timezone=self.timezone, locale=self.locale)


class SignInState(StrEnum):
    """Of the browser's pages."""

    ASKS = auto()
    ALSO_ASKS = auto()
    """Beside other things, which input could change."""
    LATER_STEP = auto()
    """They ask only for a code or a password, or are a single sign-on service's."""
    INSIDE = auto()
    """One is on the start page's host, and has no sign of a sign-in."""
    UNKNOWN = auto()

    @property
    def asks(self) -> bool:
        return self in (SignInState.ASKS, SignInState.ALSO_ASKS)

    @property
    def is_signing_in(self) -> bool:
        return self.asks or self is SignInState.LATER_STEP

    @property
    def is_only_sign_in(self) -> bool:
        return self in (SignInState.ASKS, SignInState.LATER_STEP)


class PageError(ActionError):
    def __init__(self, page: PageLoad) -> None:
        super().__init__(page.problem)
        self.page = page


@dataclass(frozen=True)
class Screenshot:
    png: bytes
    size: Size
    still_loading: bool = False
    """The page is still loading, or the screen did not rest after the last action."""
    remark: str = ""
    """What else the model should know before it trusts the picture."""


@dataclass(frozen=True)
class Done:
    text: str = ""
    """What `cursor_position` found; otherwise empty."""
    settle_s: float = 0


class Control(BaseModel):
    """What a click or a key would reach. With no field set, it is known to be nothing."""

    names: list[str] = []
    """Its labels, and the question of the dialog that it answers."""
    unread: str = ""
    """Why it is not known what pressing it does."""
    by_enter: list[str] = []
    """What else Enter presses from here, such as a form's default button."""
    unread_by_enter: str = ""
    choices: list[str] = []
    """The options of a list, which a letter or an arrow key chooses among."""
    list_is_open: bool = False
    takes_text: bool = False
    hides_text: bool = False
    in_dialog: bool = False
    in_browser: bool = False
    address: str = ""
    """In the browser, the origin or URL that would get what is typed. Empty if none is known."""


class CommandOutput(BaseModel):
    text: str
    """Standard output and error together, cut to a bounded head and tail."""
    status: int | None
    """None if the time limit ended the command."""
    failed_line: int | None = None
    """Of an owner's command that failed somewhere other than at its end."""
    errors: str = ""
    """Of a query: its standard error, which is then not in `text`."""
    high_statuses: list[int] = []
    """Of a query: the exit statuses above 1 within it, even those that it went on from."""
    unread_page: PageLoad | None = None
    """The first that `deskfleet-page` could not read, whatever the command made of that."""
    page_doubts: list[PageLoad] = []
    """Why a page that it did print may show less than the application holds."""
    new_output: str | None = None
    """What the command left in the output file, if it succeeded and changed it."""
    output_problem: str = ""
    """Why that cannot be given."""

    @property
    def all_text(self) -> str:
        return "\n".join(filter(None, (self.text.rstrip(), self.errors.rstrip())))


class Edit(BaseModel):
    """One command of any version of the text editor tool."""

    command: Literal["view", "create", "str_replace", "insert", "undo_edit"]
    path: str
    view_range: tuple[int, int] | None = None
    file_text: str | None = None
    old_str: str | None = None
    new_str: str | None = None
    insert_line: int | None = None
    insert_text: str | None = None


class Listing(BaseModel):
    """The files that `collect` patterns name, by path within the home folder."""

    sizes: dict[str, int]
    refused: list[str] = []
    """A sentence for each of the first paths left out, such as a link that leads outside."""
    more_refused: NonNegativeInt = 0
    is_complete: bool = True
    """False if a pattern matched too many paths to count."""
    unmatched: list[str] = []
    """The patterns that name no file."""


class DownloadState(StrEnum):
    ASKED = auto()
    """The browser waits for something that may turn out to be a file. It has no name yet."""
    STARTED = auto()
    COMPLETED = auto()
    FAILED = auto()


class Download(BaseModel):
    id: str
    url: str
    state: Annotated[DownloadState, BeforeValidator(DownloadState)]
    name: str = ""
    path: str = ""
    """Within the home folder, once it is whole. A name that was taken gets a number."""
    size: int = 0
    """The bytes that have come."""
    expected_size: int = 0
    """0 if its server did not say."""


class LeftPages(BaseModel):
    """Signs that closing the pages did not save all that they held."""

    warns_of_changes: bool = False
    failed_requests: list[str] = []
    stuck_pages: list[str] = []
    """They showed a dialog, or did not answer."""


class Desktop(Protocol):
    async def configure(
        self,
        screen: Size,
        screenshot_size: Size,
        settle_ms: int,
        settings: TaskSettings | None = None,
    ) -> None:
        """Set the screen's size, and the size of screenshots, which points refer to."""

    async def open_url(self, url: str) -> PageLoad:
        """Return once there is something to see. Raises PageError if its server is out of reach."""

    async def restore_session(self, session: BrowserSession) -> None:
        """The first tab is left empty."""

    async def page_wanted(self, start_url: str) -> str:
        """Where the first tab was going when it was sent to sign in. Empty if it is not known."""

    async def read_session(self) -> BrowserSession: ...

    async def sign_in_state(self, start_url: str, *, anew: bool = False) -> SignInState:
        """Of the model's tabs. Or of the start page, loaded `anew` where the model sees nothing."""

    async def launch(self, command: str, env: dict[str, str]) -> None:
        """Return once the application's window is drawn. Raises ActionError if none comes."""

    async def act(
        self, action: Action, *, check_target: bool = True, part: TextPart | None = None
    ) -> Done:
        """Do any action but `screenshot` and `zoom`, and wait for the screen to settle.

        Without `check_target` it is a person's, and is never stale or stopped.
        """

    def note_reply(self, *, running: bool) -> None:
        """While a reply's calls run, the model has seen none of the screenshots that they take."""

    def note_replay(self, *, running: bool) -> None:
        """While a routine's calls run, an action does not wait for the pixels to rest."""

    async def screenshot(self) -> Screenshot:
        """The screen now. Later clicks are checked against it."""

    async def zoom(self, region: tuple[int, int, int, int]) -> Screenshot: ...

    async def preview(self) -> bytes:
        """A JPEG for people, of screenshot size. It may be asked for during any other call."""

    async def changed_since_screenshot(self, near: Place | None = None) -> bool:
        """Whether the screen differs materially from the last `screenshot`, but for a countdown.

        If a page has a form `near` there, what lies away from that form does not count.
        """

    async def control_at(self, point: Point | None) -> Control:
        """What a click there, or under the pointer, would press."""

    async def focused_control(self) -> Control:
        """What the keyboard would reach."""

    async def conceal(self, texts: list[str]) -> None:
        """From now on, black out these texts in every screenshot and frame."""

    async def conceal_typed(self, *, by_pixels: bool) -> None:
        """The last action typed such a text. `by_pixels` also blacks out whatever it changed."""

    async def bash(self, command: str, timeout_s: float) -> CommandOutput:
        """Run a command in the model's lasting shell."""

    async def restart_bash(self) -> None:
        """End the model's shell and every process that it started."""

    async def edit(self, edit: Edit) -> str: ...

    async def run(
        self,
        command: str,
        env: dict[str, str],
        timeout_s: float,
        *,
        strict: bool = False,
        query: bool = False,
        output: str | None = None,
    ) -> CommandOutput:
        """Run the task owner's command in a fresh shell with a fixed PATH.

        If `strict`, any part of it that fails unhandled fails the whole. A `query` is a strict
        command whose standard output is an answer. `output` is given to it as a file.
        """

    async def hand_over(self, withheld: list[str]) -> None:
        """The model's turn begins. From now on these files exist only while `run` runs.

        Whatever the model has started is paused for that time.
        """

    async def leave_pages(self, *, stay_signed_in: bool) -> LeftPages:
        """Have each page do what it does as it closes, and wait for what it sends."""

    async def unfinished_downloads(self) -> list[Download]:
        """Those that failed or are on their way, unless a later one has brought the same file."""

    async def write_file(self, path: str, content: bytes) -> None: ...

    async def list_files(self, patterns: list[str]) -> Listing: ...

    async def read_file(self, path: str) -> bytes: ...

    def take_notices(self) -> list[Notice]:
        """Those that have come with any call since this was last asked."""

    async def died(self) -> str:
        """Wait until the X server, the browser or the desktop itself dies, and name it."""

    async def close(self) -> None: ...
