"""Recognising the other files that DL4J and ND4J write, so that an error can name them."""

import re
import struct

_ARRAY = rb"\x00[\x04-\x10](JAVACPP|HEAP|DIRECT|LONG_SHAPE|MIXED_DATA_TYPES)"
_STARTS = {
    _ARRAY: "one ND4J array",
    rb"[\x01-\x7f]" + _ARRAY: "a DataSet, which holds data",
    rb"(\x00\x00..){4}" + _ARRAY: "a MultiDataSet, which holds data",
    rb"\x00\x0aNORMALIZER": "a normalizer without its network",
    rb"\xac\xed\x00\x05": "a serialised Java object, which is never opened",
    rb"\x89HDF": "an HDF5 file, such as Keras saves",
}
SAME_DIFF = "a SameDiff graph"


def recognise(start: bytes) -> str | None:
    """What a file that is no zip archive holds, going by its first bytes."""
    known = (name for pattern, name in _STARTS.items() if re.match(pattern, start, re.DOTALL))
    return next(known, None) or (
        f"a FlatBuffers file, such as {SAME_DIFF}" if _is_flat_buffer(start) else None
    )


def _is_flat_buffer(start: bytes) -> bool:
    """The format has no signature, but its first table points back at a list of its own length."""
    try:
        (table,) = struct.unpack_from("<I", start)
        (distance,) = struct.unpack_from("<I", start, table)
        (length,) = struct.unpack_from("<H", start, table - distance)
    except struct.error:
        return False
    return bool(4 < length == distance < table)
