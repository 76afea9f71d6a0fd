"""Finding the files that a path names."""

import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase

from airflow_tfrecord.errors import BadInputError, MissingInputError
from airflow_tfrecord.sources.base import InputFile
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import FileInfo

_WILDCARD = re.compile(r"[*?\[]")
_UNDECODED = re.compile("[\ud800-\udfff]")
_LITTER = re.compile(r"\.|~\$|.*_\$folder\$$|(__MACOSX|Thumbs\.db|desktop\.ini)$")


def is_litter(name: str) -> bool:
    """Tell whether a file or folder is hidden, or something that an operating system left."""
    return bool(_LITTER.match(name))


def is_hidden(name: str) -> bool:
    """Like ``is_litter``, but also true of what Hadoop and Spark hide, such as ``_SUCCESS``."""
    return is_litter(name) or (name.startswith("_") and "=" not in name)


def find_files(path: Location, hidden: Callable[[str], bool]) -> tuple[Location, list[InputFile]]:
    """Return the root of a file, a folder or a glob, and its files in order of name."""
    file = path.stat()
    root, found = (path.parent, [file]) if file else (path, list(path.store.walk(path.url, hidden)))
    if not found and (wildcard := _WILDCARD.search(path.url)):
        root = _literal_root(path, wildcard.start())
        found = list(_glob(root, root.relative(path.url).split("/"), hidden))
    if not found:
        raise MissingInputError(f"No input file was found at {path}.", is_absent=True)
    for file in found:
        if _UNDECODED.search(file.url):
            raise BadInputError(
                f"The name of {file.url!a} is not text here. Rename it, or use a UTF-8 locale."
            )
    files = {InputFile(root.relative(file.url), file.size, file.stamp) for file in found}
    return root, sorted(files, key=lambda file: file.name)


def _literal_root(path: Location, wildcard: int) -> Location:
    """Take as much of a glob literally as exists, since a folder may have brackets in its name."""
    root = path.at(path.url[:wildcard]).parent
    for name in root.relative(path.url).split("/")[:-1]:
        if (root / name).url not in root.store.children(root.url)[1]:
            break
        root = root / name
    return root


def _glob(folder: Location, patterns: list[str], hidden: Callable[[str], bool]) -> Iterator[FileInfo]:
    if not patterns or patterns == ["**"]:
        yield from folder.store.walk(folder.url, hidden)
        return
    pattern, *rest = patterns

    def matches(url: str) -> bool:
        name = folder.relative(url)
        return name == pattern or (fnmatchcase(name, pattern) and (not hidden(name) or name[0] == pattern[0]))

    files, folders = folder.store.children(folder.url)
    if pattern == "**":
        yield from _glob(folder, rest, hidden)
        rest = patterns
    if not rest:
        yield from (file for file in files if matches(file.url))
    for url in filter(matches, folders):
        yield from _glob(folder.at(url), rest, hidden)
