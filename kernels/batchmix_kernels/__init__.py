"""All of the maths of batchmix, as functions from plain arrays to plain arrays."""
