"""Finding the files that a path names."""

import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase

from airflow_tfrecord.errors import BadInputError, InvalidSpecError, MissingInputError
from airflow_tfrecord.sources.units import Found, InputFile
from airflow_tfrecord.storage.local import broken_link_in
from airflow_tfrecord.storage.location import Location
from airflow_tfrecord.storage.store import BROKEN_LINK, FileInfo

_WILDCARD = re.compile(r"[*?\[]")
_UNDECODED = re.compile("[\ud800-\udfff]")
_LITTER = re.compile(r"\.|~\$|.*_\$folder\$$|(__MACOSX|Thumbs\.db|desktop\.ini)$")


_SIDECAR = re.compile(
    r"(?i)\.(idx|index|tfindex|crc|md5(sum)?|sha\d+(sum)?)$|(^|/)(readme|licen[cs]e)(([-_.]\w+)?\.(md|txt))?$"
)
_SPLIT_WORDS = ("train(ing)?", "test(ing)?", "val(id(ation)?)?|dev|eval")


def is_litter(name: str) -> bool:
    """Tell whether a file or folder is hidden, or something that an operating system left."""
    return bool(_LITTER.match(name))


def is_hidden(name: str) -> bool:
    """Like ``is_litter``, but also true of what Hadoop and Spark hide, such as ``_SUCCESS``."""
    return is_litter(name) or (name.startswith("_") and "=" not in name)


def is_sidecar(name: str) -> bool:
    """Tell whether a file is about other files, as an index or a checksum is."""
    return bool(_SIDECAR.search(name))


def is_split_name(name: str) -> bool:
    """Tell whether splits are commonly called this."""
    return bool(re.fullmatch(f"(?i){'|'.join(_SPLIT_WORDS)}", name))


def find_files(
    path: Location, hidden: Callable[[str], bool], in_folder: Callable[[str], bool] | None = None
) -> tuple[Location, list[InputFile]]:
    """Return the root of a file, a folder or a glob, and its files by name. ``in_folder`` hides fewer."""
    file = path.stat()
    root, found = (
        (path.parent, [file]) if file else (path, list(path.store.walk(path.url, in_folder or hidden)))
    )
    if not found and (wildcard := _WILDCARD.search(path.url)):
        root = _literal_root(path, wildcard.start())
        found = list(_glob(root, root.relative(path.url).split("/"), hidden))
    if not found and path.is_local and (link := broken_link_in(path.url)):
        raise MissingInputError(f"{link} is a broken link.", is_absent=True)
    if not found:
        raise MissingInputError(f"No input file was found at {path}.", is_absent=True)
    for file in found:
        if _UNDECODED.search(file.url):
            raise BadInputError(
                f"The name of {file.url!a} is not text here. Rename it, or use a UTF-8 locale."
            )
    files = {InputFile(root.relative(file.url), file.size, file.identity) for file in found}
    return root, sorted(files, key=lambda file: file.name)


def under_one_root(parts: list[Found]) -> Found:
    """Name the files of several paths from the folder that holds them all, each file once."""
    root = parts[0].root
    for other in (part.root for part in parts):
        if other.conn_id != root.conn_id or _top_of(other) != _top_of(root):
            raise InvalidSpecError(
                f"{root} and {other} are not in one store. Give each its own source, within sources.Concat."
            )
        while not f"{other.url}/".startswith(f"{root.url.rstrip('/')}/"):
            root = root.parent
    # A list of one partition has the same columns as a list of several.
    while "=" in root.name:
        root = root.parent
    names = {root.relative((part.root / file.name).url): file for part in parts for file in part.files}
    files = [InputFile(name, file.size, file.identity) for name, file in names.items()]
    return Found(root, files, [note for part in parts for note in part.notes])


def _top_of(folder: Location) -> list[str]:
    return [] if folder.is_local else folder.url.split("/")[:3]


def check_readable(root: Location, files: list[InputFile]) -> None:
    """Refuse input that has no files, or a link to nothing, whose rows would be missing."""
    if not files:
        raise MissingInputError(
            f"No input file was found at {root}, but markers or the build's own.", is_absent=True
        )
    check_no_broken_link(root, files)


def check_no_broken_link(root: Location, files: list[InputFile]) -> None:
    """Refuse a link to nothing."""
    for file in files:
        if file.identity == BROKEN_LINK:
            raise MissingInputError(f"{root / file.name} is a broken link. Restore its file, or delete it.")


def some_names(names: list[str], most: int = 20) -> str:
    """List the first of some names."""
    return ", ".join(names[:most]) + ", ..." * (len(names) > most)


def named_for_splits(names: list[str]) -> str | None:
    """Name two that have the words for different splits in them, if there are such."""
    named = []
    for words in _SPLIT_WORDS:
        # A partition such as env=test says nothing about splits.
        start, end = "(?:(?<![a-z=])|(?<=split=)|(?<=set=))", "(sets?|data)?(?![a-z])|(?-i:(?=[A-Z][a-z]))"
        pattern = re.compile(f"(?i){start}({words})({end})")
        named.append(set(filter(pattern.search, names)))
    # One that has several of the words is named for none.
    firsts = [
        min(own, default=None)
        for own in (each.difference(*(o for o in named if o is not each)) for each in named)
    ]
    found = list(filter(None, firsts))
    return " and ".join(found[:2]) if found[1:] else None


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
    # A broken link may have led to a folder.
    yield from (f for f in files if (not rest or f.identity == BROKEN_LINK) and matches(f.url))
    for url in filter(matches, folders):
        yield from _glob(folder.at(url), rest, hidden)
