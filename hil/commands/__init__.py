"""This package's subcommands. Each is the module of its name; see `edge.cli`."""

SUMMARIES: dict[str, str] = {}
