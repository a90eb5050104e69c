"""Programs that the tests need, installed under .tools when first asked for."""

import fcntl
import os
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


class MissingProgramError(Exception):
    """A test that raises this is skipped, except under CI."""


def program(name, tools=TOOLS):
    """The path of a program. The others of its package are beside it."""
    home = tools / (name if name in DEBIAN else CONDA[name].partition("=")[0])
    with _locked(tools):
        if not (home / ".installed").exists():
            shutil.rmtree(home, ignore_errors=True)
            try:
                (_unpack_debian if name in DEBIAN else _install_conda)(name, home)
            except (OSError, subprocess.SubprocessError) as error:
                reason = getattr(error, "stderr", None) or error
                raise MissingProgramError(f"cannot install {name}: {reason}") from None
            (home / ".installed").touch()
    return home / "bin" / name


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
    subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True, timeout=280)


def _install_conda(name, home):
    installer = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)
    if not installer:
        raise MissingProgramError(f"cannot install {name}: put micromamba, mamba or conda on the PATH")
    _run(installer, "create", "--quiet", "--yes", "--prefix", home, "--channel", "conda-forge", CONDA[name])


def _unpack_debian(name, home):
    (home / "bin").mkdir(parents=True)
    try:
        _run("apt-get", "download", *DEBIAN[name], cwd=home)
    except subprocess.CalledProcessError:  # a fresh machine has no package lists
        _run("apt-get", "update")
        _run("apt-get", "download", *DEBIAN[name], cwd=home)
    for package in home.glob("*.deb"):
        _run("dpkg-deb", "--extract", package, home)
    binary = next(home.glob(f"usr/*bin/{name}")).relative_to(home)
    libraries = next(home.glob("usr/lib/*-linux-gnu")).relative_to(home)
    launcher = home / "bin" / name
    launcher.write_text(
        f'#!/bin/sh\nhome=$(dirname "$0")/..\nLD_LIBRARY_PATH="$home/{libraries}" exec "$home/{binary}" "$@"\n'
    )
    launcher.chmod(0o755)
