"""Packages and extensions. Metadata lives in pyproject.toml."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

ROOTS = ["cython_core", "firmware_bridge", "edge", "calibration", "hil"]
CHECKED = os.environ.get("EYESUP_BOUNDS_CHECKS") == "1"
# For the Makefile, which compiles in place right after pip, and would otherwise do it all twice.
DEFERRED = os.environ.get("EYESUP_DEFER_BUILD") == "1"

# No -march: a build runs on any CPU of its architecture. No -ffast-math: it removes NaN checks.
# No fused multiply-add, so that x86-64 and arm64 round alike.
FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off"]
# Both warnings fire on the conversion code that Cython generates.
FLAGS += ["-Wno-maybe-uninitialized", "-Wno-unused-function"]
CHECKED_FLAGS = ["-O1", "-fsanitize=bounds", "-fsanitize-undefined-trap-on-error"]

extensions = [
    Extension(
        ".".join(source.with_suffix("").parts),
        [str(source)],
        extra_compile_args=FLAGS + (CHECKED_FLAGS if CHECKED else []),
    )
    for root in ([] if DEFERRED else ROOTS)
    for source in sorted(Path(root).rglob("*.pyx"))
]

setup(
    packages=find_packages(include=ROOTS + [f"{root}.*" for root in ROOTS]),
    ext_modules=cythonize(
        extensions,
        build_dir="build/checked" if CHECKED else "build/generated",
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
