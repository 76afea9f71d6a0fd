"""The names of an export's files, which end in their compression's extension."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from airflow_tfrecord.errors import InvalidSpecError

# Beam tells the compression from these.
EXTENSIONS = {"none": "", "gzip": ".gz", "zlib": ".deflate", "bzip2": ".bz2", "zstd": ".zst"}
_TEMPLATE = "-SSSSS-of-NNNNN"
_RESERVED = re.compile(
    r"(.*/)?(_SUCCESS|_PENDING|_bad_records\.jsonl|dataset_info\.json|\.staging|.*_index\.json)(/.*)?"
)
_LONGEST_NAME_BYTES = 240


@dataclass(frozen=True)
class ShardNames:
    """A prefix and a template, or else a function, and then a suffix. Each is None if it was not given."""

    prefix: str | None
    template: str | None
    function: Callable[[int, int], str] | None
    suffix: str | None
    codec: str

    @property
    def pattern(self) -> str:
        """The names as a TFDS file name template, where they can be one."""
        is_usual = not self.function and self._template == _TEMPLATE
        return f"{self._prefix}-{{SHARD_X_OF_Y}}{self._ending}" if is_usual else ""

    def of(self, count: int) -> list[str]:
        """Name the files of this many shards. Refuse names that collide or leave the folder."""
        names = [self._name(index, count) for index in range(count)]
        folders = {name[: slash.start()] for name in names for slash in re.finditer("/", name)}
        seen: dict[str, int] = {}
        for index, name in enumerate(names):
            parts = name.split("/")
            if {"", ".", ".."} & set(parts) or "\\" in name or not name.isprintable():
                raise InvalidSpecError(
                    f"The shard name {name!r} is not that of a file inside the output folder."
                )
            if _RESERVED.fullmatch(name) or max(len(part.encode()) for part in parts) > _LONGEST_NAME_BYTES:
                raise InvalidSpecError(
                    f"The shard name {name!r} is too long, or kept for the export's own files."
                )
            # Some file systems do not tell letter cases apart.
            if seen.setdefault(name.lower(), index) != index or name in folders:
                raise InvalidSpecError(
                    f'Several of {count:,} shards would be named "{name}". '
                    "Put the shard's index into the name, as a run of S does, or set num_shards to 1."
                )
        return names

    def could_name(self, name: str) -> bool:
        """Tell whether this is named like one of these shards, with any numbers and compression."""
        if self.function:
            return False
        template = re.sub("S+|N+", lambda run: rf"\d{{{len(run[0])},}}", re.escape(self._template))
        suffix = re.escape(self._ending.removesuffix(EXTENSIONS[self.codec]))
        endings = "|".join(map(re.escape, [*EXTENSIONS.values(), "_index.json"]))
        return re.fullmatch(f"{re.escape(self._prefix)}{template}{suffix}({endings})", name) is not None

    @property
    def _prefix(self) -> str:
        return "part" if self.prefix is None else str(self.prefix)

    @property
    def _template(self) -> str:
        return _TEMPLATE if self.template is None else self.template

    @property
    def _ending(self) -> str:
        suffix = ".tfrecords" if self.suffix is None else self.suffix
        return suffix.removesuffix(EXTENSIONS[self.codec]) + EXTENSIONS[self.codec]

    def _name(self, index: int, count: int) -> str:
        if self.function is None:
            numbers = re.sub(
                "S+|N+", lambda run: str(index if "S" in run[0] else count).zfill(len(run[0])), self._template
            )
            return self._prefix + numbers + self._ending
        try:
            name = self.function(index, count)
        except Exception as error:
            raise InvalidSpecError(f"shard_name({index}, {count}) failed: {error!r}") from error
        if not isinstance(name, str):
            raise InvalidSpecError(f"shard_name must return a string, not {name!r}.")
        return name if self.suffix is None else name + self._ending


def compression_named(given: str | None) -> str:
    """Read a compression's name, also as TensorFlow or Beam spells it."""
    name = str(given or "none").lower()
    name = {"uncompressed": "none", "deflate": "zlib"}.get(name, name)
    if name not in EXTENSIONS:
        raise InvalidSpecError(f'There is no compression "{given}". There are: {", ".join(EXTENSIONS)}.')
    return name
