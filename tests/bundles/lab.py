"""A lab that signs bundles, and a board with a store."""

from dataclasses import replace
from functools import cache

from calibration.packing import make_bundle
from edge.bundles import keys
from edge.bundles.bundle import bundle_digest, seal, unseal
from edge.bundles.installer import Checked, Installer
from edge.bundles.settings import StoreSettings
from edge.bundles.store import Store
from edge.monitor import build_tables
from edge.profile import load_profile
from tests.service.car import PLAN


@cache
def unsigned(profile="motorway"):
    return make_bundle(load_profile(profile), PLAN)


@cache
def tables_of(profile):
    return bytes(build_tables(profile))


class Lab:
    def __init__(self, folder):
        self.folder = folder
        self.keys = folder / "keys"
        self.key = keys.write_keys(self.keys)
        self.trust = self.keys / "public.pem"
        self.store = Store(folder / "store")
        self._packed = 0

    def pack(self, profile="motorway", key=None, **changes):
        """The path of a bundle that is newer than all before it."""
        self._packed += 1
        bundle = unsigned(profile) if isinstance(profile, str) else make_bundle(profile, PLAN)
        bundle = replace(bundle, **{"created_us": self._packed * 10**6} | changes)
        path = self.folder / f"{self._packed}.bundle"
        path.write_bytes(seal(bundle, key or self.key))
        return path

    def installer(self, vehicle=None):
        return Installer(StoreSettings(self.store.folder, self.trust, vehicle))

    def install(self, path, proven=False):
        """As an install, less its checks and with tables that all tests share."""
        content = path.read_bytes()
        bundle = unseal(content, self.key.public_key())
        checked = Checked(content, digest(path), bundle, tables_of(bundle.profile), kept=False)
        self.installer().commit(checked, False, proven)
        return checked.digest

    @property
    def options(self):
        return "--store", self.store.folder, "--trust", self.trust

    def digests(self):
        return [slot.digest for slot in self.store.slots().filled]

    def snapshot(self):
        return {path.name: path.read_bytes() for path in self.store.folder.iterdir()}


def digest(path):
    return bundle_digest(path.read_bytes())
