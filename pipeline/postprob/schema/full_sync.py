"""On macOS, `fsync` stops at the drive's cache, and only `F_FULLFSYNC` reaches the storage medium."""

import errno
import fcntl


def try_full_sync(descriptor: int) -> bool:
    """Return False if the platform or the file system lacks `F_FULLFSYNC`. The caller then uses `fsync`."""
    command = getattr(fcntl, "F_FULLFSYNC", None)
    if command is None:
        return False
    try:
        fcntl.fcntl(descriptor, command)
    except OSError as error:
        if error.errno in (errno.ENOTSUP, errno.EINVAL):
            return False
        raise
    return True
