"""Naming a file's format by its first bytes, so that a message about a wrong file gives the true cause."""

import re

SIGNATURE_BYTES = 32
_SIGNATURES = {
    rb"PAR1": "a Parquet file",
    rb"ARROW1\0\0|FEA1\0|\xff{4}.{4}[\x10\x14]\0\0\0": "an Arrow file",
    rb"Obj\x01": "an Avro file",
    rb"ORC[\0-\x1f]": "an ORC file",
    rb"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f": "an ArrayRecord file",
    rb"SQLite format 3\0": "a SQLite database",
    rb"\x89HDF": "an HDF5 file",
    rb"\x93NUMPY": "a NumPy file",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook or another Office file",
    rb"PK\x03\x04": "a zip archive or an Excel workbook",
    rb"\x1f\x8b\x08": "compressed with gzip",
    rb"\x28\xb5\x2f\xfd": "compressed with zstd",
    rb"BZh[1-9]1AY&SY": "compressed with bzip2",
    rb"\xfd7zXZ\0": "compressed with xz",
    rb"\x04\x22\x4d\x18": "compressed with LZ4",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7z or RAR archive",
    rb"%PDF-": "a PDF file",
    rb".{4}ftypavi[fs]|.{4}ftypmif1.{4,12}avif": "an AVIF image",
    rb".{4}ftyp(hei[cxms]|hev[cx]|m[is]f1)": "a HEIC image",
    rb".{4}ftyp": "an MP4 or QuickTime file",
    rb"\xff\x0a|\0\0\0\x0cJXL ": "a JPEG XL image",
    rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51": "a JPEG 2000 image",
    rb"\x76\x2f\x31\x01": "an OpenEXR image",
    rb"8BPS\0": "a Photoshop image",
    rb"<svg": "an SVG image",
    rb"version https://git-lfs": "a Git LFS pointer",
}


def described(start: bytes) -> str | None:
    """Say what a file that starts so is, as in "an Avro file"."""
    return next((what for pattern, what in _SIGNATURES.items() if re.match(pattern, start, re.DOTALL)), None)
