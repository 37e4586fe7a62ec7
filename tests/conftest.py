"""Test settings: seeded hypothesis, optional libraries, and a guard against a stale build."""

import importlib.machinery
import importlib.util
import os
import re
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("brief", settings.get_profile("quick"), max_examples=32)
settings.register_profile("deep", settings.get_profile("quick"), max_examples=5000)
settings.load_profile("quick")

# A child process must import the detok under test, not the checkout that it starts in.
os.environ["PYTHONSAFEPATH"] = "1"


def pytest_addoption(parser):
    parser.addoption(
        "--without",
        default="",
        metavar="MODULES",
        help="leave out the tests that need these optional libraries (comma-separated)",
    )


def pytest_sessionstart():
    package = Path(importlib.util.find_spec("detok").origin).parent
    if not (package / "_core.pyx").exists():
        return  # an installed wheel
    suffix = importlib.machinery.EXTENSION_SUFFIXES[0]
    headers = [*package.rglob("*.pxd"), *package.rglob("*.h")]
    compiled_python = filter(Path.exists, (path.with_suffix(".py") for path in headers))
    parts = {path: _included_by(path) for path in [*package.rglob("*.pyx"), *compiled_python]}
    for source in parts.keys() - {part for each in parts.values() for part in each}:
        built = source.with_suffix(suffix)
        newest = max(path.stat().st_mtime for path in [source, *parts[source], *headers])
        if not built.exists() or built.stat().st_mtime < newest:
            pytest.exit(f"the build of {source.name} is missing or stale: run `make build`", 1)


def _included_by(source):
    names = re.findall(r'^include "(.*)"', source.read_text(encoding="utf-8"), re.MULTILINE)
    return [source.parent / name for name in names]


def _needed(item):
    return {module for mark in item.iter_markers("needs") for module in mark.args}


def pytest_collection_modifyitems(config, items):
    missing = set(config.getoption("--without").split(","))

    def is_left_out(item):
        # From 3.15, a list.append that cannot grow frees its item twice: python/cpython#151818.
        crashes = sys.version_info >= (3, 15) and item.get_closest_marker("fails_list_append")
        return crashes or _needed(item) & missing

    config.hook.pytest_deselected(items=list(filter(is_left_out, items)))
    items[:] = [item for item in items if not is_left_out(item)]


def pytest_runtest_setup(item):
    for module in sorted(_needed(item)):
        if importlib.util.find_spec(module) is None:
            pytest.skip(f"needs {module}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))


def _fail_if_skipped(report):
    if report.skipped and os.environ.get("DETOK_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skipped, though DETOK_NO_SKIPS is set: {report.longrepr}"
    return report
