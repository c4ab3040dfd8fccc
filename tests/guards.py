"""Guard words around every array that a kernel may write to, since kernels check no bounds."""

import numpy as np

from batchmix_kernels.compiler.jit import Kernel

_GUARD_BYTES, _GUARD = 512, 0xA5
_unguarded = Kernel.__call__


def guarded_call(kernel, *arguments):
    """Call a kernel on copies of its outputs that lie between guards, and copy them back."""
    if not hasattr(kernel, "outputs"):
        kernel.outputs = [
            i for i, kind in enumerate(kernel.signature) if getattr(kind, "mutable", False)
        ]
    passed, blocks = list(arguments), {}
    for index in kernel.outputs:
        given = arguments[index]
        assert given.flags.c_contiguous
        blocks[index] = block = np.empty(given.nbytes + 2 * _GUARD_BYTES, np.uint8)
        block[:_GUARD_BYTES] = block[-_GUARD_BYTES:] = _GUARD
        passed[index] = block[_GUARD_BYTES:-_GUARD_BYTES].view(given.dtype).reshape(given.shape)
        passed[index][...] = given
    result = _unguarded(kernel, *passed)
    for index, block in blocks.items():
        intact = (block[:_GUARD_BYTES] == _GUARD).all() and (block[-_GUARD_BYTES:] == _GUARD).all()
        assert intact, f"{kernel.__name__} wrote outside its argument {index}"
        if passed[index].tobytes() != arguments[index].tobytes():  # Threads may share a table.
            arguments[index][...] = passed[index]
    return result
