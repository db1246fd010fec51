"""The owner of an output folder, and the only code that deletes a file in one.

run.json says which run the folder holds, and run.files lists each file that this run wrote, with
its checksum. The same run resumes. Another is refused, unless it may overwrite.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from capsulelib.data.files import locked, sha256, write_whole
from capsulelib.data.paths import IMAGE_SUFFIXES
from capsulelib.errors import CapsuleError, note, some
from capsulelib.pipeline import migration

VERSION = 2
RECORD, FILES, LOCK = "run.json", "run.files", ".lock"
PATIENCE = 10  # seconds, for the lock of a worker that has just died


class Folder:
    """An output folder. It knows the run that it holds, and what that run wrote."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.run: dict[str, Any] | None = _record(path)
        # A name has several checksums if it was written again, and none if it came before them.
        self.files: dict[str, set[str]] = {}
        if self.run and self.run["format_version"] == VERSION:
            for name, checksum in _listed(path / FILES):
                self.files.setdefault(name, set()).update(filter(None, [checksum]))
        else:
            self.run, self.files = migration.read(path, self.run)

    def write(self, name: str, content: bytes) -> None:
        """Write the file `name` whole. One that the user may have corrected stays as it is."""
        path = self.path / name
        if path.exists() and not self.unchanged(name):
            if name not in self.files:
                raise CapsuleError(f"{path} is of another origin: move it away.")
            if self.edited(name):
                note(f"Kept your changes to {path}.")
            return
        checksum = hashlib.sha256(content).hexdigest()
        self.files.setdefault(name, set()).add(checksum)
        with open(self.path / FILES, "ab") as file:  # first, so that a kill leaves no file unlisted
            file.write(_line(name, checksum))
        write_whole(path, content)

    def unchanged(self, name: str) -> bool:
        """Whether the file is there, just as the run wrote it."""
        path = self.path / name
        return path.is_file() and sha256([path])[0] in self.files.get(name, ())

    def edited(self, name: str) -> bool:
        """Whether the file is known to differ from what the run wrote."""
        known = bool(self.files.get(name)) and (self.path / name).is_file()
        return known and not self.unchanged(name)

    def remove(self, names: Iterable[str]) -> None:
        """Delete these files of the run. One that may hold a user's work moves to earlier-N/."""
        aside = next(path for n in count(1) if not (path := self.path / f"earlier-{n}").exists())
        parents: set[Path] = set()
        for name in list(names):
            path = self.path / name
            if self.unchanged(name):
                path.unlink()
            elif path.is_file():
                (aside / name).parent.mkdir(parents=True, exist_ok=True)
                path.rename(aside / name)
            path.with_name(f"{path.name}.partial").unlink(missing_ok=True)  # what a kill left
            parents.update(Path(name).parents[:-1])
            del self.files[name]
        for parent in sorted(parents, reverse=True):
            with suppress(OSError):  # it is not empty
                (self.path / parent).rmdir()
        if aside.exists():
            note(f"Moved the earlier results that may hold your changes to {aside}.")


def check(
    out: Path,
    run: Mapping[str, Any],
    names: Iterable[str],
    inputs: Iterable[Path] = (),
    overwrite: bool = False,
) -> Folder:
    """Raise if `claim` would. It changes nothing."""
    names, inputs = list(names), list(inputs)
    if out.exists() and not out.is_dir():
        raise CapsuleError(f"{out} is a file: choose another folder.")
    for path in (out / name for name in (*names, RECORD, FILES)):
        pictures = path.suffix in ("", *IMAGE_SUFFIXES)  # the next run would take them for frames
        for input in inputs:
            if _within(input, path) or (pictures and _within(path, input)):
                raise CapsuleError(f"{path} would mix with {input}: choose another folder.")
    folder, wanted = Folder(out), _described(run, names)
    earlier = folder.run or {}
    tops = {name.partition("/")[0] for name in folder.files}
    for name in set(names) - tops:
        path = out / name
        if path.is_file() or (any(path.glob("*")) and name not in earlier.get("outputs", ())):
            raise CapsuleError(f"{path} is of another origin: choose another folder.")
    if earlier and earlier != wanted and not overwrite:
        keys = [key for key in wanted if earlier.get(key) != wanted[key]]
        raise CapsuleError(
            f"{out} holds another run, which differs in its {some(keys)}: "
            "choose another folder, or pass --overwrite."
        )
    for input in inputs:
        if earlier != wanted and any(_within(input, out / top) for top in tops):
            raise CapsuleError(f"{input} is of the run in {out}: choose another folder.")
    return folder


@contextmanager
def claim(
    out: Path,
    run: Mapping[str, Any],
    names: Iterable[str],
    inputs: Iterable[Path] = (),
    overwrite: bool = False,
) -> Iterator[Folder]:
    """Lock `out` for a `run`: its "input", "weights", "options" and whatever else decides it.

    `names` are the files and folders that it writes there. They may not mix with its `inputs`.
    """
    names, inputs = list(names), list(inputs)
    check(out, run, names, inputs, overwrite)  # before the lock, which is a file in `out`
    with locked(out / LOCK, PATIENCE):
        folder, wanted = check(out, run, names, inputs, overwrite), _described(run, names)
        if folder.run != wanted or (overwrite and not all(map(folder.unchanged, folder.files))):
            folder.remove(folder.files)
        pairs = [(name, each) for name, sums in folder.files.items() for each in sums or [""]]
        write_whole(out / FILES, (_line(*pair) for pair in pairs))
        write_whole(out / RECORD, json.dumps(wanted, indent=1).encode())
        yield folder


def _described(run: Mapping[str, Any], names: list[str]) -> dict[str, Any]:
    return json.loads(json.dumps({"format_version": VERSION, **run, "outputs": sorted(names)}))


def _within(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())


def _record(out: Path) -> dict[str, Any] | None:
    if not (out / RECORD).exists():
        return None
    with suppress(ValueError, KeyError, TypeError):
        record = json.loads((out / RECORD).read_bytes())
        if record["format_version"] in (1, VERSION) and "input" in record:
            return record
    raise CapsuleError(f"{out / RECORD} is of another program or version: choose another folder.")


def _line(name: str, checksum: str) -> bytes:
    """It begins with the line break, so that a line that a full disk cut off spoils no other."""
    return f"\n{json.dumps([name, checksum])}".encode()


def _listed(path: Path) -> Iterator[tuple[str, str]]:
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError, TypeError):
            name, checksum = json.loads(line)
            if not os.path.isabs(name) and ".." not in Path(name).parts:
                yield name, checksum
