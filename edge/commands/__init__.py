"""This package's subcommands, one module each; see `edge.cli`."""
