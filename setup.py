"""Compile the firmware's engine into the package. All else is in pyproject.toml."""

import sys
from glob import glob

from setuptools import Extension, setup

if sys.platform == "win32":
    sys.exit(
        "capsulelib's engine is written in GNU C, which Microsoft's compiler does not take. "
        "The supported systems are Linux and macOS. On Windows, install it inside WSL."
    )

# A file of kernels is empty on another processor. Each function names its own instruction set and
# is chosen at run time, so a wheel runs on any machine of its architecture.
KERNELS = [f"firmware/kernels/{name}.c" for name in ("portable", "avx2", "vnni", "neon")]

engine = Extension(
    "capsulelib.engine._native",
    ["capsulelib/engine/_native.c", *sorted(glob("firmware/core/*.c")), *KERNELS],
    include_dirs=["firmware/core", "firmware/kernels"],
    depends=sorted(glob("firmware/core/*.h") + glob("firmware/kernels/*.h")),
    define_macros=[("Py_LIMITED_API", "0x030B0000")],
    extra_compile_args=["-O3", "-fvisibility=hidden"],
    py_limited_api=True,
)

setup(ext_modules=[engine], options={"bdist_wheel": {"py_limited_api": "cp311"}})
