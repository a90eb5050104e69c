"""Programs that the tests need, installed under .tools when first asked for."""

import fcntl
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

TOOLS = Path(__file__).resolve().parents[2] / ".tools"

# Program -> its conda-forge package.
CONDA = {
    "go": "go-nocgo",
    "grpcurl": "grpcurl",
    "helm": "kubernetes-helm",
    "mongod": "mongodb=8",
    "mongos": "mongodb=8",
    "mysqld": "mysql-server=8",
    "mysqldump": "mysql-client=8",
    "nginx": "nginx",
    "pgvector": "pgvector",
    "postgres": "postgresql=18",
    "prometheus": "prometheus",
    "redis-server": "redis-server=8",
    "valkey-server": "valkey-server=9",
}
# Program -> its Debian package and the libraries that it needs. They are unpacked, not installed.
DEBIAN = {
    "mariadbd": ["mariadb-server-core", "libaio1", "libnuma1", "liburing2"],
    "pgbouncer": ["pgbouncer", "libc-ares2", "libevent-2.1-7"],
}
# It needs dozens of libraries, so apt is asked which of them this machine lacks.
_BROWSER = "chromium-headless-shell"


class MissingProgramError(Exception):
    """A test that raises this is skipped, except under CI."""


def program(name, tools=TOOLS):
    """The path of a program. The others of its package are beside it."""
    home = tools / (name if name in DEBIAN else CONDA[name].partition("=")[0])
    return _installed(name, home, _unpack_debian if name in DEBIAN else _install_conda)


def _installed(name, home, install):
    with _locked(home.parent):
        if not (home / ".installed").exists():
            shutil.rmtree(home, ignore_errors=True)
            try:
                install(name, home)
            except (OSError, subprocess.SubprocessError) as error:
                reason = getattr(error, "stderr", None) or error
                raise MissingProgramError(f"cannot install {name}: {reason}") from None
            (home / ".installed").touch()
    return home / "bin" / name


def browser():
    """The path of a Chromium: CHECKPOINTD_TEST_BROWSER, or else Debian's."""
    if given := os.environ.get("CHECKPOINTD_TEST_BROWSER"):
        return given
    return _installed(_BROWSER, TOOLS / "chromium", _unpack_browser)


def unprivileged_program(name):
    """Like `program`, but one that any user can run. Root's checkout may be closed to the others."""
    if os.geteuid() != 0 or all(folder.stat().st_mode & 0o001 for folder in TOOLS.parents):
        return program(name)
    tools = Path(tempfile.gettempdir()) / "checkpointd-tools"  # a copy would not do: PostgreSQL knows its own path
    tools.mkdir(0o755, exist_ok=True)
    if tools.lstat().st_uid != 0:
        raise MissingProgramError(f"{tools} belongs to another user: remove it")
    return program(name, tools)


@contextmanager
def _locked(tools):
    tools.mkdir(exist_ok=True)
    with open(tools / "programs.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _run(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True, timeout=280).stdout


def _install_conda(name, home):
    installer = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)
    if not installer:
        raise MissingProgramError(f"cannot install {name}: put micromamba, mamba or conda on the PATH")
    _run(installer, "create", "--quiet", "--yes", "--prefix", home, "--channel", "conda-forge", CONDA[name])


def _apt(*arguments, cwd=None):
    try:
        return _run("apt-get", *arguments, cwd=cwd)
    except subprocess.CalledProcessError:  # a fresh machine has no package lists
        _run("apt-get", "update")
        return _run("apt-get", *arguments, cwd=cwd)


def _unpack_debian(name, home):
    _unpack(home, DEBIAN[name])
    _write_launcher(home, next(home.glob(f"usr/*bin/{name}")))


def _unpack_browser(name, home):
    plan = _apt("install", "--simulate", "--no-install-recommends", name)
    _unpack(home, {name, "chromium-common", *re.findall(r"^Inst (\S+)", plan, re.M)})
    _write_launcher(home, home / "usr/lib/chromium" / name)


def _unpack(home, packages):
    (home / "bin").mkdir(parents=True)
    _apt("download", *packages, cwd=home)
    for package in home.glob("*.deb"):
        _run("dpkg-deb", "--extract", package, home)


def _write_launcher(home, binary):
    folders = [*home.glob("**/lib/*-linux-gnu"), *home.glob("usr/lib/*-linux-gnu/pulseaudio")]
    libraries = ":".join(f"$home/{folder.relative_to(home)}" for folder in folders)
    launcher = home / "bin" / binary.name
    launcher.write_text(
        '#!/bin/sh\nhome=$(dirname "$0")/..\n'
        f'LD_LIBRARY_PATH="{libraries}" exec "$home/{binary.relative_to(home)}" "$@"\n'
    )
    launcher.chmod(0o755)
