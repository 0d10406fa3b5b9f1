"""The MicroPython bridge. All but `main` and `install` runs at both ends of the link."""
