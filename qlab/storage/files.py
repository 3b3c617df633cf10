"""Writing files so that no interrupt, crash or full disk can leave half of one."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import h5py

from qlab.errors import UserError


class FileInUse(UserError):
    """Windows refuses to replace a file that another program has open."""


@contextmanager
def atomic_file(path: Path, replace: bool = True) -> Iterator[BinaryIO]:
    """Afterwards `path` holds all that was written, or is as it was. Without `replace`, raise if it exists."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with open(partial, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if not replace:
            path.touch(exist_ok=False)
        try:
            partial.replace(path)
        except PermissionError:
            raise FileInUse(f"{path} is open in another program, or is read-only. Close it.") from None
    except FileExistsError, BrokenPipeError:
        raise
    except OSError as error:
        raise cannot_write(path, error) from None
    finally:
        if os.path.exists(partial):
            partial.unlink()


def write_atomically(path: Path, content: bytes | memoryview, replace: bool = True) -> None:
    with atomic_file(path, replace) as file:
        file.write(content)


def cannot_write(path: Path, error: OSError) -> UserError:
    return UserError(f"Cannot write {path}: {error.strerror}. Make room or allow writing there; nothing saved is lost.")


@contextmanager
def new_hdf5(path: Path, kind: str, version: int) -> Iterator[h5py.File]:
    """An HDF5 file that is built in memory, where the library cannot fail halfway, and then written in one go."""
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        file.attrs.update(format=kind, format_version=version)
        yield file
    write_atomically(path, content.getbuffer())


def check_version(path: Path, version: object, newest: int) -> None:
    if version not in range(1, newest + 1):
        raise UserError(
            f"{path} has format version {version}, and this release reads up to {newest}. Upgrade to a newer release."
        )
