"""
The identity of a local file: ``SIZE-MTIME-CTIME``, its stamp, which may be followed by ``#DIGEST``.

Each machine's copy of a file has a change time of its own, and a new link or owner gives it another. With a
digest, a file whose stamp differs only in that is told by its content.
"""


def with_digest(stamp: str, digest: str) -> str:
    """Return the identity of a file whose content is known."""
    return f"{stamp}#{digest}"


def stamp_in(identity: str) -> str:
    """Return the part that ``stat`` gives."""
    return identity.partition("#")[0]


def digest_in(identity: str) -> str:
    """Return the hash of the content, which is empty if that is not known."""
    return identity.partition("#")[2]


def without_ctime(identity: str) -> str:
    """Return what all copies of a file have in common."""
    return with_digest(stamp_in(identity).rpartition("-")[0], digest_in(identity))


def is_same_but_for_ctime(first: str, second: str) -> bool:
    """Tell whether two identities have one size and one modification time."""
    return without_ctime(stamp_in(first)) == without_ctime(stamp_in(second))
