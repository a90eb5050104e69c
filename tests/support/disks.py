"""A small disk that a test can really fill."""

import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.programs import MissingProgramError


@contextmanager
def small_disk(megabytes):
    """Mounting takes root. Without it the test is skipped, except under CI, where it fails."""
    with tempfile.TemporaryDirectory(prefix="checkpointd-disk-") as folder:
        command = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m,mode=1777", "tmpfs", folder]
        if (mounted := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise MissingProgramError(f"this user cannot mount a small disk: {mounted.stderr.strip()}")
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk):
    """Takes what room is left on a `small_disk`, as another program would. Gives the file."""
    assert disk.is_mount()
    with suppress(OSError), open(disk / "filler", "wb", buffering=0) as filler:
        for _ in range(4096):
            filler.write(bytes(1 << 16))
    return disk / "filler"
