"""Hooks are tried against stock one by one, and the log says how that went."""

import logging

import pytest

from detok.integrations._common._hooks import Hook, Outcome, Unfit, applied, turn_on
from detok.integrations._common._log import Log


@pytest.fixture
def engine():
    class Base:
        def inherited(self):
            return 3

    class Engine(Base):
        @staticmethod
        def first():
            return 1

        def second(self):
            return 2

    return Engine


def hook(engine, name, patches, **options):
    def trial(patched):
        return engine.first(), engine().second(), engine().inherited()

    return Hook(name, lambda: [(engine, *patch) for patch in patches.items()], trial, **options)


def test_only_hooks_that_agree_stay_on(engine):
    before = dict(vars(engine))
    same = {"first": staticmethod(lambda: 1), "inherited": lambda self: 3}
    outcome = turn_on(
        [
            hook(engine, "differs", {"second": lambda self: 0}),
            hook(engine, "raises", {"second": lambda self: 1 / 0}),
            hook(engine, "half there", {"second": lambda self: 2, "gone": None}),
            hook(engine, "agrees", same),
            hook(engine, "depends", {}, needs=("agrees", "differs")),
        ]
    )
    assert outcome.on == ["agrees"]
    assert outcome.off["differs"] == "its results differ from stock's"
    assert outcome.off["raises"].startswith("ZeroDivisionError")
    assert "gone" in outcome.off["half there"]
    assert outcome.off["depends"] == "it needs the hook for differs"
    assert vars(engine) == before | same
    with applied(outcome.stock):
        assert vars(engine) == before
    assert vars(engine) == before | same


def test_a_trial_can_refuse_a_hook_that_never_ran():
    def trial(patched):
        if patched:
            raise Unfit("the engine goes around it")

    assert turn_on([Hook("idle", list, trial)]).off == {"idle": "the engine goes around it"}


def test_one_line_says_what_is_on_and_why_the_rest_is_not(caplog):
    caplog.set_level(logging.INFO)
    log = Log("Engine", "engine.detok")
    log.report("1.0", Outcome(["a", "b"]))
    log.report("1.0", Outcome(["a"], {"b": "why", "c": "why"}))
    log.report("1.0", Outcome([], {"a": "why"}))
    assert [(each.levelname, each.getMessage()) for each in caplog.records] == [
        ("INFO", "detok is on in Engine 1.0 for a, b"),
        ("WARNING", "detok is on in Engine 1.0 for a; left to stock: b, c (why)"),
        ("WARNING", "detok is off in Engine 1.0; left to stock: a (why)"),
    ]


def test_requests_can_neither_fill_the_log_nor_forge_a_line(caplog):
    log = Log("Engine", "engine.detok")
    for number in range(3):
        log.left_to_stock("some requests", ValueError(f"{number}\n" * 1000))
    [line] = caplog.messages
    assert line.startswith("detok leaves some requests to stock Engine: ValueError")
    assert len(line) < 300 and "\n" not in line
