"""Starts a program in any language with some folders mounted copy-on-write. Linux only; run as a script.

Its arguments are an empty folder for what is written, the folders to cover, `--`, the paths within those that
stay writable, `--`, and the command. Only that command sees the mounts, and they end with it. Without a
command it prints the index of each folder that can be covered.
"""

import _signal  # type: ignore[import-not-found]
import ctypes
import os
import sys

_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000
_BIND, _RECURSIVE, _SLAVE = 0x1000, 0x4000, 0x80000


def _call(function: str, *arguments: object) -> None:
    given = [os.fsencode(each) if isinstance(each, str) else each for each in arguments]
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*given):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _handle(path: str) -> str:
    """A name for the path as it is now, without the commas and colons that a mount's options cannot hold."""
    return f"/proc/self/fd/{os.open(path, os.O_PATH)}"


def _enter_namespace() -> str:
    """Enters a private mount namespace, and returns the mount options that an overlay needs there."""
    user, group = os.geteuid(), os.getegid()
    try:
        _call("unshare", _NEW_MOUNTS)
        options = "volatile"  # or each run would end by flushing the whole disk
    except OSError:
        _call("unshare", _NEW_USER | _NEW_MOUNTS)
        options = "volatile,userxattr"
        for name, text in (
            ("setgroups", "deny"),
            ("uid_map", f"{user} {user} 1"),
            ("gid_map", f"{group} {group} 1"),
        ):
            os.write(os.open(f"/proc/self/{name}", os.O_WRONLY), text.encode())
    _call("mount", None, "/", None, ctypes.c_ulong(_RECURSIVE | _SLAVE), None)
    return options


def _cover(folder: str, place: str, options: str) -> None:
    with open("/proc/self/mounts", "rb") as mounts:
        points = [line.split()[1].decode("unicode_escape").encode("latin-1") for line in mounts]
    if any(point.startswith(os.fsencode(folder) + b"/") for point in points):
        raise OSError("An overlay would hide what is mounted below it.")
    os.mkdir(place)
    layers = [f"lowerdir={_handle(folder)}"]
    for name in ("upperdir", "workdir"):
        os.mkdir(os.path.join(place, name))
        layers.append(f"{name}={_handle(os.path.join(place, name))}")
    _call("mount", "overlay", folder, "overlay", ctypes.c_ulong(0), ",".join([*layers, options]))


def main(place: str, *rest: str) -> None:
    first = rest.index("--")
    second = rest.index("--", first + 1)
    folders, writable, command = rest[:first], rest[first + 1 : second], rest[second + 1 :]
    options = _enter_namespace()
    handles = {path: _handle(path) for path in writable}
    for at, folder in enumerate(folders):
        try:
            _cover(folder, os.path.join(place, str(at)), options)
        except OSError:
            if command:
                raise
        else:
            print(f"{at} " * (not command), end="")
    for path, handle in handles.items():
        _call("mount", handle, path, None, ctypes.c_ulong(_BIND | _RECURSIVE), None)
    if command:
        for number in (_signal.SIGPIPE, _signal.SIGXFSZ):  # Python ignores them, and the program would too
            _signal.signal(number, _signal.SIG_DFL)
        os.execvp(command[0], command)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        sys.exit(f"The program could not be started: {error}")
