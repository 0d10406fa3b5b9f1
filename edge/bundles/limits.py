"""What a bundle may hold. A typical one has 2 kB, or 100 kB with a learnt supervisor."""

FILE_LIMIT_BYTES = 1_000_000
UNPACKED_LIMIT_BYTES = 4_000_000
# The end of the year 9999, past which no date can be shown.
LATEST_US = 253_402_300_799 * 10**6
