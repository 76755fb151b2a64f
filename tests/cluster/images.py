"""Builds the project's own Dockerfiles with Buildah, on a base that needs no registry."""

import fcntl
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[2]
BASE, FLEET, DESKTOP, SERVERS, EXAMPLE = (
    f"localhost/deskfleet-test-{name}"
    for name in ("base", "fleet", "desktop", "servers", "example")
)
_ON_BASE = ("--build-arg", f"BASE={BASE}")
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# As in Debian's slim image, which this stands in for.
_DPKG_OPTIONS = "force-unsafe-io\npath-exclude /usr/share/doc/*\npath-exclude /usr/share/locale/*\n"
_APT_OPTIONS = (
    'DPkg::Post-Invoke {"rm -f /var/cache/apt/archives/*.deb"};\nDir::Cache::pkgcache "";\n'
)
# pip must trust what this machine trusts, without that being left in an image.
_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


def run(*command, **options) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
    return done.stdout.strip()


def make_base():
    if BASE in run("buildah", "images", "--format", "{{.Name}}").split():
        return
    mirror = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()[0]
    with tempfile.TemporaryDirectory() as folder:
        tree = Path(folder, "tree")
        run("debootstrap", "--variant=minbase", "bookworm", tree, mirror)
        (tree / "etc/dpkg/dpkg.cfg.d/slim").write_text(_DPKG_OPTIONS)
        (tree / "etc/apt/apt.conf.d/slim").write_text(_APT_OPTIONS)
        for package in tree.glob("var/cache/apt/archives/*.deb"):
            package.unlink()
        container = run("buildah", "from", "scratch")
        run("buildah", "add", "-q", container, tree, "/")
    run("buildah", "config", "--env", f"PATH={_PATH}", container)
    run("buildah", "commit", "-q", "--rm", container, BASE)


def build(tag, context, *options):
    with tempfile.NamedTemporaryFile("w") as pip_conf:
        print("[global]\ncert = /run/ca.crt", file=pip_conf, flush=True)
        run(
            *("buildah", "bud", "--pull-never", "--isolation", "chroot", "--layers"),
            *("-v", f"{_CERTIFICATES}:/run/ca.crt:ro", "-v", f"{pip_conf.name}:/etc/pip.conf:ro"),
            *("--tag", tag, *options, context),
        )


def build_own(source, fleet, desktop):
    """The project's two images, from that copy of its source."""
    dockerfile = ("-f", source / "images/Dockerfile")
    for tag, target in ((fleet, "fleet"), (desktop, "desktop")):
        build(tag, source, *dockerfile, "--target", target, *_ON_BASE)


def build_all():
    """A second caller waits for the first, and then finds every layer made."""
    with Path(__file__).open() as lock, ThreadPoolExecutor() as pool:
        fcntl.flock(lock, fcntl.LOCK_EX)
        make_base()
        servers = pool.submit(build, SERVERS, ROOT / "tests/cluster/servers", *_ON_BASE)
        build_own(ROOT, FLEET, DESKTOP)
        build(EXAMPLE, ROOT / "examples/desktop-image", "--build-arg", f"DESKTOP={DESKTOP}")
        servers.result()


if __name__ == "__main__":
    build_all()
