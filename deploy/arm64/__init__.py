"""The ARM64 wheel, Debian package, disk image and system update, and the flash command."""
