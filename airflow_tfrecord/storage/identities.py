"""
The identity of a local file: ``SIZE-MTIME-CTIME-INODE``, its stamp, which may be followed by ``#DIGEST``.

The change time gives away a rewrite that restores the modification time, and the inode a link or a renamed
folder that now leads to another file. Each machine's copy of a file has its own of both. With a digest, a
file whose stamp differs only in those is told by its content.
"""

import os
from collections.abc import Iterable

import xxhash


def stamp_of(found: os.stat_result) -> str:
    """Return the identity of a file whose content is not known."""
    return f"{found.st_size}-{found.st_mtime_ns}-{found.st_ctime_ns}-{found.st_ino}"


def digest_of(chunks: Iterable[bytes]) -> str:
    """Hash a file's content."""
    digest = xxhash.xxh3_128()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


def with_digest(stamp: str, digest: str) -> str:
    """Return the identity of a file whose content is known."""
    return f"{stamp}#{digest}"


def stamp_in(identity: str) -> str:
    """Return the part that ``stat`` gives."""
    return identity.partition("#")[0]


def digest_in(identity: str) -> str:
    """Return the hash of the content, which is empty if that is not known."""
    return identity.partition("#")[2]


def shared_by_copies(identity: str) -> str:
    """Return what all copies of a file have in common."""
    return with_digest(stamp_in(identity).rsplit("-", 2)[0], digest_in(identity))


def may_be_copies(first: str, second: str) -> bool:
    """Tell whether two identities have one size and one modification time."""
    return shared_by_copies(stamp_in(first)) == shared_by_copies(stamp_in(second))
