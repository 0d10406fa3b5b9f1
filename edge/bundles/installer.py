"""Every check that a bundle must pass, and every change to a store."""

from contextlib import suppress
from dataclasses import dataclass, replace

from edge.bundles.bundle import Bundle, bundle_digest, unseal
from edge.bundles.kept_tables import read_tables, write_tables
from edge.bundles.keys import load_public_key
from edge.bundles.selftest import check_plausible, run_self_test
from edge.bundles.settings import StoreSettings
from edge.bundles.store import (
    MOST_STARTS,
    DamagedStoreError,
    Slot,
    Slots,
    Store,
    format_time,
    write_file,
)
from edge.config import Config
from edge.monitor import Installation, build_tables
from edge.service.wiring import check_wiring
from firmware_bridge.diagnostics.refusals import Refusal, RefusedError
from firmware_bridge.errors import InputError


@dataclass(frozen=True)
class Checked:
    """A bundle that is fit to run. Its tables are `kept` if they came from the store."""

    content: bytes
    digest: str
    bundle: Bundle
    tables: bytes
    kept: bool


class Installer:
    """With a `config`, bundles must fit its wiring too. Methods raise RefusedError."""

    def __init__(self, settings: StoreSettings, config: Config | None = None) -> None:
        self.store = Store(settings.folder)
        self.trusted = load_public_key(settings.trust)
        self._vehicle = settings.vehicle
        self._config = config
        self._installation = config.installation if config else Installation()

    def admit(self, content: bytes, rollback: bool) -> Checked:
        """Check a bundle that is to become the active one. Writes nothing."""
        bundle = unseal(content, self.trusted)
        self._require_successor(bundle, rollback)
        return self._check(content, bundle)

    def commit(self, checked: Checked, rollback: bool, proven: bool = False) -> Slots:
        bundle, digest = checked.bundle, checked.digest
        supervisor = bundle.profile.supervisor is not None
        slot = Slot(
            digest, bundle.plan.name, bundle.created_us, bundle.provenance, supervisor, proven
        )
        with self.store.locked():
            self._require_successor(bundle, rollback)
            write_file(self.store.bundle_path(digest), checked.content)
            self._keep_tables(checked)
            slots = self._slots().with_active(slot)
            self.store.switch(slots)
        return slots

    def previous_content(self) -> bytes:
        previous = self._slots().previous
        if previous is None:
            raise RefusedError(Refusal.NO_PREVIOUS_BUNDLE, "the store has no bundle to go back to")
        return self.store.read(previous.digest)

    def choose(self, *, writing: bool = True) -> tuple[Checked | None, str | None]:
        """The bundle to start, and what is wrong if that is not the active one.

        Where both fail the store is left alone, since the cause may well lie in the config or the
        key. A store that cannot be written still starts.
        """
        failures: list[tuple[str, str]] = []
        for slot in self.store.slots().filled:
            try:
                checked = self._start(slot, writing)
            except RefusedError as error:
                failures.append((slot.digest, str(error)))
                continue
            if failures and writing:
                self.store.drop(*failures[0])
            return checked, _describe_failures(failures)
        return None, _describe_failures(failures)

    def _start(self, slot: Slot, writing: bool) -> Checked:
        if not slot.proven:
            if slot.starts >= MOST_STARTS:
                reason = f"the service died each of the {slot.starts} times that it started it"
                raise RefusedError(Refusal.FAILED_TO_START, reason)
            if writing:
                self.store.record_start(slot.digest, starts=slot.starts + 1)
        try:
            content = self.store.read(slot.digest)
            bundle = unseal(content, self.trusted)
            self._require_vehicle(bundle, self._vehicle)
            checked = self._check(content, bundle)
        except RefusedError:
            if writing and not slot.proven:
                self.store.record_start(slot.digest, starts=slot.starts)
            raise
        if writing and not checked.kept:
            with suppress(RefusedError), self.store.locked():
                self._keep_tables(checked)
        return checked

    def _check(self, content: bytes, bundle: Bundle) -> Checked:
        digest, display = bundle_digest(content), self._installation.display
        kept = read_tables(self.store.tables_path(digest), digest, display)
        try:
            tables = build_tables(bundle.profile, self._installation, kept)
        except InputError as error:
            raise RefusedError(Refusal.WRONG_WIRING, f"installation.{error}") from None
        except ValueError as error:
            raise RefusedError(Refusal.IMPLAUSIBLE, str(error)) from None
        check_plausible(bundle.profile, bundle.plan)
        self._require_wiring(bundle)
        run_self_test(bundle.self_test, tables, display)
        return Checked(content, digest, bundle, kept or bytes(tables), kept is not None)

    def _require_wiring(self, bundle: Bundle) -> None:
        if self._config is not None:
            try:
                check_wiring(self._config, bundle.plan)
            except ValueError as error:
                reason = f"it does not fit the config: {error}"
                raise RefusedError(Refusal.WRONG_WIRING, reason) from None

    def _require_vehicle(self, bundle: Bundle, vehicle: str | None) -> None:
        if vehicle is not None and not _same_name(bundle.plan.name, vehicle):
            reason = f"it is for {bundle.plan.name!r}, but this board is in {vehicle!r}"
            raise RefusedError(Refusal.WRONG_VEHICLE, reason)

    def _require_successor(self, bundle: Bundle, rollback: bool) -> None:
        active = self._slots().active
        self._require_vehicle(bundle, self._vehicle or (active.vehicle if active else None))
        if rollback or active is None or not _same_name(active.vehicle, bundle.plan.name):
            return
        if bundle.created_us < active.created_us:
            raise RefusedError(
                Refusal.OLDER_BUNDLE,
                f"packed at {format_time(bundle.created_us)}, before the active bundle of "
                f"{format_time(active.created_us)}; give --rollback to go back to it",
            )

    def _keep_tables(self, checked: Checked) -> None:
        path, display = self.store.tables_path(checked.digest), self._installation.display
        write_tables(path, checked.digest, display, checked.tables)

    def _slots(self) -> Slots:
        try:
            return self.store.slots()
        except DamagedStoreError:
            return Slots()


def configured_installer(config: Config) -> Installer:
    """Unless `[store]` names a vehicle, bundles must be for the config's own, if it has one."""
    settings = config.store
    assert settings is not None
    if settings.vehicle is None and (config.vehicle or config.plan):
        settings = replace(settings, vehicle=config.load_plan().name)
    return Installer(settings, config)


def _same_name(one: str, other: str) -> bool:
    return one.casefold().split() == other.casefold().split()


def _describe_failures(failures: list[tuple[str, str]]) -> str | None:
    return "; ".join(f"bundle {digest[:12]} cannot run: {why}" for digest, why in failures) or None
