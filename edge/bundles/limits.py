"""How large a bundle may be. A typical one has 2 kB, or 100 kB with a learnt supervisor."""

FILE_LIMIT_BYTES = 1_000_000
UNPACKED_LIMIT_BYTES = 4_000_000
