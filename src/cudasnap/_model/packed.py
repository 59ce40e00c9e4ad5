"""A snapshot as the body of its cache entry. Only the code that wrote one reads it, unlike an export."""

import marshal
import zlib

import msgspec

from cudasnap._model.snapshot import Snapshot

# Later versions mark the objects that are shared, so equal snapshots could give different bytes.
_MARSHAL_VERSION = 2


def pack_snapshot(snapshot: Snapshot) -> bytes:
    # Compressed, because every hit reads and checksums the body, and few use it.
    return zlib.compress(marshal.dumps(msgspec.to_builtins(snapshot), _MARSHAL_VERSION))


def unpack_snapshot(packed: bytes) -> Snapshot:
    return msgspec.convert(marshal.loads(zlib.decompress(packed)), Snapshot)
