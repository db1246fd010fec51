"""Lines of the library's real source, for a chapter to show."""

import inspect
import textwrap
from pathlib import Path
from typing import Any

from IPython.display import Markdown

from capsulelib.engine import firmware_dir


def source(thing: Any, first: str = "", last: str = "") -> Markdown:
    """The code of a function, a class or a module, or of a C file named from `firmware/`.

    It runs from the first line that holds `first` to the next that holds `last`. Without `last`,
    Python runs to the end of `thing`, and C to the end of the function or struct.
    """
    if isinstance(thing, str):
        name, language = f"firmware/{thing}", "text" if thing.endswith(".S") else "c"
        lines = (firmware_dir() / thing).read_text("utf-8").splitlines()
    else:
        path = Path(inspect.getfile(inspect.unwrap(thing)))
        name, language = path.relative_to(Path(__file__).parents[2]).as_posix(), "python"
        lines = inspect.getsource(thing).splitlines()
    lines = lines[_find(lines, first, name) :]
    if last:
        lines = lines[: _find(lines, last, name) + 1]
    elif language == "c" and first:
        lines = lines[: [line[:1] for line in lines].index("}") + 1]
    code = textwrap.dedent("\n".join(lines))
    return Markdown(f"*From `{name}`:*\n\n```{language}\n{code}\n```")


def _find(lines: list[str], text: str, name: str) -> int:
    for number, line in enumerate(lines):
        if text in line:
            return number
    raise LookupError(f"{text!r} is not in that part of {name}")
