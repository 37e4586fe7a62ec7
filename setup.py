"""Compiles every .pyx that no other includes, and every .py that has a .pxd beside it.

DETOK_BUILD=debug builds without optimisation, `sanitize` adds ASan and UBSan, and `fuzz` adds
those and libFuzzer's coverage, which needs clang.
"""

import gc
import os
import re
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
# A module's set-up runs once, and is slow to optimise. Only GCC knows this attribute.
PLAIN_SET_UP = ['-DCYTHON_SMALL_CODE=__attribute__((optimize("O0")))', "-Wno-unknown-attributes"]
# CFLAGS replaces Python's own flags, so the optimisation level is always given here.
UNIX_FLAGS = {
    "release": ["-O2", "-g0", "-DNDEBUG", *PLAIN_SET_UP],
    "debug": ["-O0", "-g", "-UNDEBUG"],
    "sanitize": ["-O1", "-g1", "-UNDEBUG", "-fno-wrapv", "-fno-omit-frame-pointer", *SANITIZERS],
}
# Cython adds 0 to a null array of arguments, which only clang objects to.
FUZZER = ["-fsanitize=fuzzer-no-link", "-fno-sanitize=pointer-overflow"]
UNIX_FLAGS["fuzz"] = [*UNIX_FLAGS["sanitize"], *FUZZER]
MSVC_FLAGS = {"release": ["/O2"], "debug": ["/Od", "/Zi"], "sanitize": ["/fsanitize=address"]}
MODE = os.environ.get("DETOK_BUILD", "release")
if MODE not in UNIX_FLAGS:
    raise SystemExit(f"DETOK_BUILD is {MODE!r}; it must be one of {', '.join(UNIX_FLAGS)}")

DIRECTIVES = {
    "language_level": 3,
    "annotation_typing": False,  # or `list[int]` would refuse a tuple
    "auto_pickle": False,
    "binding": False,  # plain method descriptors, which the interpreter calls fastest
    "embedsignature": True,
    "embedsignature.format": "clinic",  # keeps inspect.signature working without binding
    "freethreading_compatible": True,
}


class BuildExt(build_ext):
    def run(self) -> None:
        gc.disable()  # a third of Cython's time would go to walking its syntax trees
        # Here, because pip also runs this file just to read the package's metadata.
        translated = cythonize(
            self.extensions,
            build_dir="build/cython",
            compiler_directives=DIRECTIVES,
            force=True,
            quiet=True,
        )
        for extension, in_c in zip(self.extensions, translated, strict=True):
            extension.sources = in_c.sources
        super().run()

    def build_extensions(self) -> None:
        self.force = True  # file times cannot tell that the flags changed
        self.parallel = self.parallel or os.cpu_count()
        msvc = self.compiler.compiler_type == "msvc"
        for extension in self.extensions:
            extension.extra_compile_args = (MSVC_FLAGS if msvc else UNIX_FLAGS)[MODE]
            if MODE == "sanitize" and not msvc:
                extension.extra_link_args = SANITIZERS
        super().build_extensions()


def extensions() -> list[Extension]:
    package = Path("detok")
    compiled_python = [pxd.with_suffix(".py") for pxd in package.rglob("*.pxd")]
    included = {
        path.parent / name
        for path in package.rglob("*.pyx")
        for name in re.findall(r'^include "(.*)"', path.read_text(encoding="utf-8"), re.MULTILINE)
    }
    sources = [*{*package.rglob("*.pyx")} - included, *filter(Path.exists, compiled_python)]
    return [
        Extension(
            ".".join(path.with_suffix("").parts), [path.as_posix()], include_dirs=["detok/_core"]
        )
        for path in sorted(sources)
    ]


setup(ext_modules=extensions(), cmdclass={"build_ext": BuildExt})
