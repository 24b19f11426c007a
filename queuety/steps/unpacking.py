"""Unpacks gzip and deflate. httpx accepts a cut-off stream, and drops what follows a whole one."""

import zlib
from gzip import BadGzipFile, GzipFile
from io import BytesIO

UNPACK_ERRORS = (BadGzipFile, EOFError, zlib.error)


def _gunzip(packed: bytes, most: int) -> bytes:
    with GzipFile(fileobj=BytesIO(packed)) as file:
        return file.read(most)


def _inflate(packed: bytes, most: int) -> bytes:
    try:
        return _inflate_stream(packed, most, zlib.MAX_WBITS)
    except zlib.error:  # some servers leave out zlib's header
        return _inflate_stream(packed, most, -zlib.MAX_WBITS)


def _inflate_stream(packed: bytes, most: int, wbits: int) -> bytes:
    stream = zlib.decompressobj(wbits)
    content = stream.decompress(packed, most)
    if len(content) < most and (not stream.eof or stream.unused_data):
        raise EOFError("the packed data doesn't end where the body does")
    return content


# The decoder for each Content-Encoding. Each stops after `most` unpacked bytes.
UNPACKERS = {"gzip": _gunzip, "x-gzip": _gunzip, "deflate": _inflate}
