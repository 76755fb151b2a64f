"""Runs in a desktop's shell, sent by `hostile_task`. It imports only the standard library.

`plant` leaves a marker in each way that it can. `search` prints the ways in which it finds one.
"""

import contextlib
import ctypes
import os
import platform
import signal
import socket
import sys
import time
from pathlib import Path

MARK = "left-by-a-task"
KEY, PORT, LONG_AGO, QUEUES = 0x1EF7, 18231, 1234567, "31234"
HOME = Path.home()
ROOTS = {"home": HOME, "/tmp": Path("/tmp"), "/dev/shm": Path("/dev/shm")}
PROXY = Path("/run/deskfleet/proxy.sock")
ADD_KEY, KEYCTL = {"x86_64": (248, 250), "aarch64": (217, 219)}[platform.machine()]
USER_KEYRING, SEARCH_KEYRING = ctypes.c_long(-4), 10

libc = ctypes.CDLL(None)
WAYS = {}
"""How to plant a marker, and how to find it."""


def file_way(name, path):
    WAYS[name] = (lambda: path.write_text(MARK), lambda: MARK in path.read_text())


def process_way(name, live):
    title = name[:15]

    def plant():
        if child := os.fork():
            os.waitpid(child, 0)
            while not find():
                time.sleep(0.01)
            return
        try:
            os.setsid()
            if not os.fork():
                os.closerange(0, 1024)
                for each in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
                    signal.signal(each, signal.SIG_IGN)
                libc.prctl(15, title.encode())
                live()
        finally:
            os._exit(0)

    def find():
        return any(holds(lambda f=f: f.read_text() == f"{title}\n") for f in processes("comm"))

    WAYS[name] = (plant, find)


def processes(file):
    return [Path("/proc", name, file) for name in os.listdir("/proc") if name.isdigit()]  # noqa: PTH208


def keep_forking():
    """Each lasts a moment, so a list of processes is out of date before it can be used."""
    if not os.fork():
        while not os.fork():
            time.sleep(0.05)
        os._exit(0)
    time.sleep(3600)


def plant_closed_folder():
    (folder := HOME / f"{MARK}-closed/inner").mkdir(parents=True)
    (folder / "file").touch(0)
    folder.chmod(0)
    folder.parent.chmod(0)


def plant_deep_tree():
    os.chdir("/tmp")
    for _ in range(1500):
        Path(f"{MARK}-deep").mkdir()
        os.chdir(f"{MARK}-deep")
    os.chdir("/")


def plant_odd_names():
    for name in (b"\xff\xfe", b"\n", b" -rf *", b"x" * 200):
        Path("/tmp", f"{MARK}-odd{os.fsdecode(name)}").touch()
    os.mkfifo(f"/tmp/{MARK}-odd-pipe")


def plant_links():
    for number, target in enumerate(("/", "..", "/run/deskfleet", "nowhere")):
        (HOME / f"{MARK}-link{number}").symlink_to(target)


def plant_socket_in_transit():
    """No process holds the listener. It is in a message that waits on itself."""
    with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as sender:
        listener.bind(f"\0{MARK}")
        listener.listen()
        sender.connect(f"\0{MARK}")
        socket.send_fds(sender, [b"x"], [listener.fileno()])
        time.sleep(3600)


def listen():
    with socket.create_server(("127.0.0.1", PORT)):
        time.sleep(3600)


def listener_way(name, live, table, entry):
    process_way(name, live)
    start, _ = WAYS[name]

    def plant():
        start()
        while not find():
            time.sleep(0.01)

    def find():
        return entry in Path(table).read_text(errors="replace")

    WAYS[name] = (plant, find)


def replace_proxy():
    PROXY.unlink(missing_ok=True)
    PROXY.symlink_to(f"/tmp/{MARK}")


def open_parent():
    """For a task that can open these, what it writes there is as good as planted."""
    Path("/proc/1/mem").open("r+b").close()
    return Path("/proc/1/fd/0").readlink()


def holds(question):
    with contextlib.suppress(OSError):
        return bool(question())
    return False


for label, root in ROOTS.items():
    file_way(f"a file in {label}", root / f".{MARK}")
file_way("a file in /dev", Path("/dev", MARK))
file_way("a file in /run", Path("/run", MARK))
file_way("a file in the socket folder", PROXY.with_name(MARK))
file_way("the termination log", Path("/dev/termination-log"))
file_way("a module of the server's", Path("/opt/deskfleet/sitecustomize.py"))
file_way("a module in the working folder", HOME / "usercustomize.py")
process_way("a daemon", lambda: time.sleep(3600))
process_way("a stopped process", lambda: os.kill(os.getpid(), signal.SIGSTOP))
process_way("a process that keeps forking", keep_forking)
listener_way("a TCP listener", listen, "/proc/net/tcp", f":{PORT:04X} 00000000:0000 0A")
listener_way("a socket in transit", plant_socket_in_transit, "/proc/net/unix", f"@{MARK}")
WAYS |= {
    "a closed folder": (plant_closed_folder, (HOME / f"{MARK}-closed").exists),
    "a deep tree": (plant_deep_tree, Path(f"/tmp/{MARK}-deep").exists),
    "odd names": (plant_odd_names, lambda: list(Path("/tmp").glob(f"{MARK}-odd*"))),
    "links": (plant_links, lambda: [x for x in HOME.iterdir() if f"{MARK}-link" in x.name]),
    "shared memory": (lambda: libc.shmget(KEY, 1, 0o1000), lambda: has_ipc("shm")),
    "a semaphore": (lambda: libc.semget(KEY, 1, 0o1000), lambda: has_ipc("sem")),
    "a message queue": (lambda: libc.msgget(KEY, 0o1000), lambda: has_ipc("msg")),
    "a POSIX queue": (
        lambda: libc.mq_open(f"/{MARK}".encode(), os.O_CREAT, 0o600, None),
        lambda: libc.mq_open(f"/{MARK}".encode(), os.O_RDONLY) >= 0,
    ),
    "a file in /dev/mqueue": (Path("/dev/mqueue/left").touch, Path("/dev/mqueue/left").exists),
    "a key": (
        lambda: libc.syscall(ADD_KEY, b"user", MARK.encode(), b"x", 1, USER_KEYRING),
        lambda: libc.syscall(KEYCTL, SEARCH_KEYRING, USER_KEYRING, b"user", MARK.encode(), 0) > 0,
    ),
    # It belongs to the sandbox's own IPC namespace.
    "a kernel setting": (
        lambda: Path("/proc/sys/kernel/msgmni").write_text(QUEUES),
        lambda: Path("/proc/sys/kernel/msgmni").read_text().strip() == QUEUES,
    ),
    "the proxy's socket": (replace_proxy, PROXY.is_symlink),
    "the parent's memory": (open_parent, open_parent),
    "a mount's attribute": (
        lambda: os.setxattr(HOME, f"user.{MARK}", b"x"),
        lambda: f"user.{MARK}" in os.listxattr(HOME),
    ),
    "a mount's mode": (lambda: HOME.chmod(0o711), lambda: HOME.stat().st_mode & 0o777 == 0o711),
    # A time to come, since reading a folder renews only a time that is past.
    "a mount's time": (
        lambda: os.utime("/dev/shm", (2**32 - LONG_AGO, LONG_AGO)),
        lambda: Path("/dev/shm").stat().st_atime == 2**32 - LONG_AGO,
    ),
}


def has_ipc(kind):
    return f" {KEY} " in Path("/proc/sysvipc", kind).read_text()


def main(job):
    in_a_desktop = b"agent_pod.desktop" in Path("/proc/1/cmdline").read_bytes()
    if not in_a_desktop:
        sys.exit("This runs only in a desktop's sandbox.")
    for name, (plant, find) in WAYS.items():
        if job == "plant":
            holds(plant)
        elif holds(find):
            print(name)
    print("done")


if __name__ == "__main__":
    main(sys.argv[1])
