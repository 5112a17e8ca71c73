"""The tests here try each kernel at awkward sizes and alignments. The sanitizers run them."""

import numpy as np

from tests.samples import assert_close


def compare(cupy, function, stack, spec, skip=0, **options):
    """On the card, the stack starts ``skip`` pixels into its memory and ends where that does."""
    memory = cupy.asarray(np.concatenate([np.zeros(skip, stack.dtype), stack.ravel()]))
    found = function(memory[skip:].reshape(stack.shape), spec, **options)
    assert_close(found.get(), function(stack, spec, device="cpu", **options))
