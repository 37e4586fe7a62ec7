"""Builds probe.c under build/bench/ when it is first needed, and imports it."""

import functools
import importlib.util
import sysconfig
from pathlib import Path
from types import ModuleType

from corpus import BUILD

SOURCE = Path(__file__).resolve().with_name("probe.c")
BUILT = BUILD / "probe" / f"_probe{sysconfig.get_config_var('EXT_SUFFIX')}"


def build() -> None:
    if BUILT.exists() and BUILT.stat().st_mtime >= SOURCE.stat().st_mtime:
        return
    from setuptools import Distribution, Extension

    project = Distribution({"ext_modules": [Extension("_probe", [str(SOURCE)])]})
    command = project.get_command_obj("build_ext")
    command.build_lib = command.build_temp = str(BUILT.parent)
    project.run_command("build_ext")


@functools.cache
def extension() -> ModuleType:
    spec = importlib.util.spec_from_file_location("_probe", BUILT)
    assert spec is not None
    return importlib.util.module_from_spec(spec)
