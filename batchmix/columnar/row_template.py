"""A table of one row that is copied with new numbers, which is quicker than making it."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from batchmix_kernels.compiler.jit import Floats, Ints


class RowTemplate:
    def __init__(self, row: pa.RecordBatch, floats: Sequence[str], wholes: Sequence[str]) -> None:
        """Only the named columns change, and a null among them stays null."""
        message, self._schema = row.serialize(), row.schema
        self._words = np.frombuffer(message, np.int64)
        # Reading copies nothing, so its buffers show where each number lies in the message.
        read = pa.ipc.read_record_batch(message, row.schema)
        self._floats, self._wholes = (
            np.array([(read[name].buffers()[1].address - message.address) // 8 for name in names])
            for names in (floats, wholes)
        )

    def filled(self, floats: Floats, wholes: Ints) -> pa.Table:
        words = self._words.copy()
        words[self._floats], words[self._wholes] = floats.view(np.int64), wholes
        row = pa.ipc.read_record_batch(pa.py_buffer(words), self._schema)
        return pa.Table.from_batches([row])
