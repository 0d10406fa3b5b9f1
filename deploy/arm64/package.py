"""The aarch64 wheel, and the Debian package that holds it with all that it imports."""

import compileall
import os
import py_compile
import shutil
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path
from string import Template

from deploy.arm64 import debian
from deploy.arm64.stages import CHECKOUT, HERE, run, stage
from firmware_bridge.errors import InputError

PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))
VERSION: str = PROJECT["project"]["version"]
PACKAGES: list[str] = PROJECT["tool"]["importlinter"]["root_packages"]

COMPILER = "aarch64-linux-gnu-gcc"
PREFIX = Path("opt/eyesup")
SITE = PREFIX / f"lib/{debian.PYTHON}/site-packages"
# Debian 12 has glibc 2.36. Given fewer tags, pip would quietly take older releases.
PLATFORMS = ("manylinux2014_aarch64", *(f"manylinux_2_{minor}_aarch64" for minor in range(17, 37)))


def wheel() -> Path:
    """The wheel, cross-compiled by setup.py with the flags of every other build."""
    python = "python{}.{}".format(*sys.version_info)
    if python != debian.PYTHON:
        raise InputError(f"the board runs {debian.PYTHON}, so build with that and not {python}")
    sysroot = debian.sysroot()
    settings: list[str | Path] = [CHECKOUT / "setup.py", sysroot.name]
    # Filled by one build after another, so that only the extensions that changed are compiled.
    objects = stage("objects", settings, lambda folder: _describe_target(folder, sysroot))

    def build(folder: Path) -> None:
        _forget_deleted_sources(objects / "lib")
        (objects / "setup.cfg").write_text(
            f"[build]\nbuild_base = {objects}\nbuild_lib = {objects / 'lib'}\n"
            f"[egg_info]\negg_base = {objects}\n"
        )
        compiler = f"ccache {COMPILER}" if shutil.which("ccache") else COMPILER
        includes = sysroot / "usr/include"
        environment = {
            "CC": f"{compiler} -I{includes / debian.PYTHON} -idirafter {includes}",
            "LDSHARED": f"{COMPILER} -shared -s",
            "PYTHONPATH": str(objects / "target"),
            "DIST_EXTRA_CONFIG": str(objects / "setup.cfg"),
            "EYESUP_BOUNDS_CHECKS": "0",
            "_PYTHON_HOST_PLATFORM": "linux-aarch64",
            "_PYTHON_SYSCONFIGDATA_NAME": "target_python",
        }
        backend = "import sys, setuptools.build_meta as backend; backend.build_wheel(sys.argv[1])"
        run(COMPILER, "--version")
        run(sys.executable, "-c", backend, folder, cwd=CHECKOUT, env=environment)

    described_by = [CHECKOUT / "pyproject.toml", CHECKOUT / "MANIFEST.in", Path(__file__)]
    sources = [
        path
        for name in PACKAGES
        for path in sorted((CHECKOUT / name).rglob("*"))
        if path.is_file() and path.suffix not in (".so", ".pyc")
    ]
    return next(stage("wheel", [*settings, *described_by, *sources], build).glob("*.whl"))


def installed_tree() -> Path:
    """The package's files, laid out as on the board."""
    libraries, ours = _libraries(), wheel()

    def install(folder: Path) -> None:
        shutil.copytree(HERE / "package", folder, dirs_exist_ok=True)
        _unpack([ours], folder)
        shutil.copytree(libraries, folder, dirs_exist_ok=True, copy_function=os.link)
        shutil.copy(HERE / "can_setup.py", folder / PREFIX)
        (folder / PREFIX / "bin").mkdir()
        (folder / PREFIX / "bin/python").symlink_to(f"/usr/bin/{debian.PYTHON}")
        (folder / PREFIX / "pyvenv.cfg").write_text(
            "home = /usr/bin\ninclude-system-site-packages = false\n"
        )
        run("chmod", "-R", "u+w,go-w,a+rX,a-s", folder)
        control = folder / "DEBIAN/control"
        size_kib = run("du", "-sk", folder).split()[0]
        fields = Template(control.read_text())
        control.write_text(fields.substitute(version=VERSION, installed_size_kib=size_kib))

    own_files = [HERE / "package", HERE / "can_setup.py"]
    return stage("tree", [*own_files, libraries.name, ours.parent.name], install)


def deb() -> Path:
    tree = installed_tree()
    name = f"eyesup_{VERSION}_arm64.deb"
    build = ("dpkg-deb", "--root-owner-group", "-Zzstd", "-z3", "--build", tree)
    return stage("deb", [tree.name], lambda folder: run(*build, folder / name)) / name


def emulated_python() -> tuple[list[str | Path], dict[str, str]]:
    """A command and its environment: arm64 Python with the package, under qemu-user."""
    sysroot = debian.sysroot()
    compileall.compile_dir(sysroot / "usr/lib" / debian.PYTHON, quiet=2, maxlevels=2)
    emulator: list[str | Path] = ["qemu-aarch64-static", "-cpu", "cortex-a72", "-L", sysroot]
    # -P keeps the checkout's own packages, built for this machine, off the path.
    python: list[str | Path] = [sysroot / "usr/bin" / debian.PYTHON, "-P", "-s"]
    return [*emulator, *python], {"PYTHONPATH": str(installed_tree() / SITE)}


def _libraries() -> Path:
    """What the wheel depends on, as pip picks it for the board."""
    requirements: list[str] = PROJECT["project"]["dependencies"]

    def fetch(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as downloads:
            run(
                *(sys.executable, "-m", "pip", "download", "--only-binary=:all:"),
                *(f"--platform={platform}" for platform in PLATFORMS),
                *("--dest", downloads, *requirements),
            )
            _unpack(sorted(Path(downloads).iterdir()), folder)

    return stage("libraries", requirements, fetch)


def _unpack(wheels: list[Path], root: Path) -> None:
    """Install wheels with bytecode, which the board cannot write. Pip would record their paths."""
    for path in wheels:
        with zipfile.ZipFile(path) as archive:
            wanted = [name for name in archive.namelist() if "/tests/" not in name]
            archive.extractall(root / SITE, wanted)
    compileall.compile_dir(
        root / SITE,
        stripdir=str(root),
        prependdir="/",
        quiet=2,
        invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH,
    )


def _describe_target(folder: Path, sysroot: Path) -> None:
    """Give setuptools the board's Python configuration, and none of its other modules."""
    (folder / "target").mkdir()
    configuration = sysroot / f"usr/lib/{debian.PYTHON}/_sysconfigdata__aarch64-linux-gnu.py"
    shutil.copy(configuration, folder / "target/target_python.py")


def _forget_deleted_sources(built: Path) -> None:
    """Setuptools packs whatever it has ever put here. Keep only extensions that have a source."""
    for path in list(built.rglob("*.*")):
        source = CHECKOUT / path.relative_to(built).with_name(f"{path.name.split('.')[0]}.pyx")
        if path.is_file() and not (path.suffix == ".so" and source.exists()):
            path.unlink()
