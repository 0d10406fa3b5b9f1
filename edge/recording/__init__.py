"""Recordings of what the service took in and decided. docs/service.md gives the format."""
