"""An encoded value, kept in the chunks that the server can store once."""

from bisect import bisect_right
from itertools import accumulate

from checkpointd._encoding import extensions
from checkpointd._errors import DataLossError
from checkpointd._v1 import checkpointd_pb2 as pb

_NEAR = 8


class Blob:
    """An encoded value."""

    __slots__ = ("_ends", "chunks", "id", "size")

    def __init__(self, chunks: list[bytes], value_id: bytes = b"") -> None:
        self.chunks = chunks
        self.size = sum(map(len, chunks))
        self.id = value_id
        """The id under which the server last held this value."""
        self._ends: list[int] | None = None

    def data(self) -> bytes:
        return b"".join(self.chunks)

    def offsets(self) -> list[int]:
        """Gives the offset of each chunk, and then that of the end."""
        self._ends = self._ends or [0, *accumulate(map(len, self.chunks))]
        return self._ends

    def offset(self, at: int) -> int:
        """Gives the offset of one chunk. Most copies start near the front of a value, and run to its end."""
        if at <= _NEAR:
            return sum(map(len, self.chunks[:at]))
        return self.size if at == len(self.chunks) else self.offsets()[at]

    def slice(self, offset: int, length: int) -> list[bytes]:
        if offset < 0 or length < 0 or offset + length > self.size:
            raise DataLossError("the server's answer copies from beyond the end of a value")
        offsets = self.offsets()
        first, last = bisect_right(offsets, offset) - 1, bisect_right(offsets, offset + length - 1) - 1
        chunks = self.chunks[first : last + 1]
        chunks[-1] = chunks[-1][: offset + length - offsets[last]]
        chunks[0] = chunks[0][offset - offsets[first] :]
        return chunks


def whole_bytes(value: pb.Value) -> bytes:
    if text := value.json.encode():
        return extensions.extension_header(extensions.JSON, len(text)) + text
    return value.data
