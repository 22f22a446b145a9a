"""A disk that can really be filled.

It is a tmpfs, where touching a hole in a mapped file is a SIGBUS once it is full. It is mounted in
a namespace of its own, which needs no privileges and goes when its process does.
"""

import errno
import os
import shutil
from pathlib import Path

from harness.process import Processes


def small_disk(processes: Processes, mebibytes: int) -> Path:
    mount_point = processes.new_directory("disk")
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    # It ends with this process, even if that is killed.
    script = (
        f'mount -t tmpfs -o size={mebibytes}m tmpfs "$0" && echo mounted'
        f" && exec tail --pid={os.getpid()} -f /dev/null"
    )
    holder = processes.start(
        "disk", ["unshare", "--mount", *as_root, "sh", "-c", script, mount_point]
    )
    holder.wait_until(lambda: holder.stdout, "a tmpfs was mounted in a new namespace")
    return Path(f"/proc/{holder.pid}/root{mount_point}")


def fill(disk: Path, leaving: int = 0) -> None:
    """Grows the file `ballast` until no more than `leaving` bytes are free."""
    with open(disk / "ballast", "ab", buffering=0) as ballast:
        try:
            while (excess := shutil.disk_usage(disk).free - leaving) > 0:
                ballast.write(bytes(min(excess, 1 << 20)))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
