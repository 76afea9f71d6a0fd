"""How far a column's Arrow type says what its values mean. A source notes this on the column's field."""

from typing import Literal

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

_SPREADSHEET_ERRORS = (
    *(
        "#n/a",
        "#na",
        "#div/0!",
        "#value!",
        "#ref!",
        "#name?",
        "#num!",
        "#null!",
        "#spill!",
        "#calc!",
        "#error!",
    ),
    *("#nv", "#wert!", "#bezug!", "#zahl!", "#valeur!", "#nombre!", "#¡div/0!", "#¡valor!", "#n/d"),
)
# No class is called by one of these. One may well be called by the others.
NO_LABEL_WORDS = ("n/a", "nan", "null", "<na>", "\\n", "?", "", *_SPREADSHEET_ERRORS)
NULL_WORDS = ("na", "none", "nil", "nat", "-", *NO_LABEL_WORDS)
_METADATA_KEY = b"airflow_tfrecord.spelling"


class Spelling(msgspec.Struct, frozen=True, omit_defaults=True):
    """
    What is known of how a column was written down.

    Its ``origin`` is one of:

    - ``typed``: the type is what it says.
    - ``cells``: text, which may spell numbers, booleans or dates.
    - ``json``: typed, but text may spell dates.
    - ``tensor``: typed, but bytes may be text.
    - ``example``: like ``tensor``, and a list of one value may be a scalar.
    """

    origin: Literal["typed", "cells", "json", "tensor", "example"] = "typed"
    null_words: bool = True
    semicolons: bool = False
    decimal: str | None = None
    date_format: str | None = None

    @classmethod
    def of(cls, field: pa.Field) -> "Spelling":
        noted = (field.metadata or {}).get(_METADATA_KEY)
        return msgspec.json.decode(noted, type=cls) if noted else cls()

    def field(self, name: str, column: pa.Array) -> pa.Field:
        return pa.field(name, column.type, metadata={_METADATA_KEY: msgspec.json.encode(self)})

    def words(self, cells: pa.Array) -> pa.Array:
        """Trim cells that should hold numbers, booleans or dates, and null the words for "missing"."""
        trimmed = pc.utf8_trim_whitespace(cells.cast(pa.string()))
        missing = pa.array(NULL_WORDS if self.null_words else [""])
        return pc.if_else(pc.is_in(pc.ascii_lower(trimmed), missing), None, trimmed)
