"""Ways to make a cache fail. The commands go in front of the program's, and are util-linux's."""

import contextlib
import os


def disk_of(size):
    """No file can grow beyond this many bytes."""
    return ["prlimit", f"--fsize={size}"]


@contextlib.contextmanager
def read_only(folder):
    """Gives the command under which that also holds for root."""
    paths = [path for path in (folder, *folder.rglob("*")) if not path.is_symlink()]
    for path in paths:
        path.chmod(path.stat().st_mode & ~0o222)
    try:
        yield ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    finally:
        for path in paths:
            path.chmod(path.stat().st_mode | 0o200)


def mounted(folder, at):
    """The program alone sees that folder mounted there."""
    mount = 'mount --bind "$1" "$2" && shift 2 && exec "$@"'
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh", folder, at]


def flip_a_bit(file):
    """As a bad disk does it: the file's size and time stay."""
    before = file.stat()
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


DAMAGES = {
    "flipped": flip_a_bit,
    "cut": lambda file: os.truncate(file, file.stat().st_size // 2),
    "zeroed": lambda file: file.write_bytes(bytes(file.stat().st_size)),
    "gone": lambda file: file.resolve().unlink(),
}
