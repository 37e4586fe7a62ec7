"""A template is a stranger's code: whatever it does, it gives None and one warning, in bounds."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from template_models import model, template_for

import detok

BIG = "{% set big = '🦉' * 100000 %}"
LARGE, WORK, USE = "a value that is too large", "too much work|takes too long", "its use of"


def repeated(step, start="'🦉'"):
    loop = f"{{% for _ in range(99) %}}{{% set n.x = {step} %}}{{% endfor %}}"
    return f"{{% set n = namespace(x={start}) %}}{loop}{{{{ n.x }}}}"


# Each template, and the cause that the warning gives.
HOSTILE = {
    "joins a string to itself": (repeated("n.x ~ n.x"), LARGE),
    "adds a string to itself": (repeated("n.x + n.x"), LARGE),
    "replaces": (repeated("n.x.replace('🦉', '🦉🦉')"), LARGE),
    "nests a list twice": (repeated("[n.x, n.x]"), LARGE),
    "squares": (repeated("n.x * n.x", "3"), LARGE),
    "captures": (
        "{% set n = namespace(x='a') %}{% for _ in range(99) %}"
        "{% set n.x %}{{ n.x }}{{ n.x }}{% endset %}{% endfor %}",
        LARGE,
    ),
    "loops": ("{% for _ in range(9999) %}" * 3 + "{% endfor %}" * 3, WORK),
    "grows its list": ("{% set a = [1] %}{% for _ in a %}{{ a.append(1) }}{% endfor %}", WORK),
    "holds itself": ("{% set a = [] %}{{ a.append(a) }}{{ a }}", LARGE),
    "recurses twice": (
        "{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}"
        "{{ f(60) }}",
        WORK,
    ),
    "hoards": (
        "{% set n = namespace() %}{% for _ in range(9999) %}"
        "{% set n.x = namespace(last=n.x, new=('🦉' * 8000)|list) %}{% endfor %}",
        WORK,
    ),
    "joins many": (BIG + "{{ " + " ~ ".join(["big"] * 2000) + " }}", WORK),
    "joins attributes": (BIG + "{{ ([namespace(a=big)] * 3000)|join(attribute='a') }}", WORK),
    "joins with itself": (BIG + "{{ big.join(big) }}", USE),
    "wraps": (BIG + "{{ big|wordwrap(1) }}", USE),
    "multiplies": ("{{ 'a' * 9999999999 }}", USE),
    "raises to a power": ("{{ 9 ** (9 ** 9) }}", USE),
    "centres": ("{{ 'a'|center(9999999999) }}", USE),
    "maps": ("{{ ['a']|map('center', 9999999999)|first }}", USE),
    "pads": ("{{ 'a'.ljust(9999999999) }}", USE),
    "indents": ("{{ [1]|tojson(indent=9999999999) }}", USE),
    "asks % for a width": ("{{ '%9999999999s' % 'a' }}", USE),
    "asks a test for a width": ("{{ '%9999999999s' is odd }}", USE),
    "asks format for a width": ("{{ '{:{}}'.format(1, '9999999999') }}", USE),
    "is long": ("{{ a }}" * 30000, "too long"),
    "is huge": ("a" * 2**20, LARGE),
    "is deep": ("{% for a in b %}" * 90 + "{{ a }}" * 2000 + "{% endfor %}" * 90, "too deeply"),
    "recurses for ever": ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "RecursionError"),
    "reaches for Python": ("{{ messages.__class__.__mro__ }}", "SecurityError"),
    "includes": ("{% include 'chat_template.jinja' %}", "other templates"),
    "has a typo": ("a\n{% if %}", "fails in line 2: TemplateSyntaxError"),
    "refuses": ("{{ raise_exception('No chat here') }}", "No chat here"),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_it_gives_none_and_one_warning(tmp_path, caplog, name):
    template, cause = HOSTILE[name]
    vocab, _ = model(tmp_path, template)
    assert not caplog.records
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(lambda _: vocab.format, range(3))) == [None] * 3
    (record,) = caplog.records
    assert (record.name, record.levelname) == ("detok", "WARNING")
    assert any(each in record.getMessage() for each in cause.split("|")), record.getMessage()


@pytest.mark.memory_cap
def test_none_of_them_takes_256_mb(tmp_path):
    for number, (template, _) in enumerate(HOSTILE.values()):
        (tmp_path / f"{number}.jinja").write_text(template, "utf-8")
    script = """if True:
        import pathlib, resource, sys
        import detok
        from detok._templates import format_of

        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        for path in pathlib.Path(sys.argv[1]).iterdir():
            assert format_of(path.read_text("utf-8"), detok.Vocab([b"a"])) is None
        unit = 1 if sys.platform == "darwin" else 1024
        print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * unit)
    """
    grown = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path], stderr=subprocess.PIPE
    )
    assert int(grown) < 256e6


def test_the_clock_stops_what_the_budget_does_not(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("detok._templates._sandbox.SECONDS", -1)
    assert model(tmp_path, template_for(detok.FORMATS["hermes"]))[0].format is None
    assert "takes too long" in caplog.text


@pytest.mark.needs("transformers")
@pytest.mark.transformers_5
@pytest.mark.parametrize(
    "template",
    [
        "  {% if true %}\n a {% endif %}\n{# b #}\n c\n",
        "{{ messages|tojson }}{{ messages|tojson(indent=2, sort_keys=true, ensure_ascii=true) }}",
        "{{ messages|tojson(separators=(',', ':')) }}{{ strftime_now('%%') }}",
        "{% for m in messages %}{% generation %}{{ loop.index }}{% endgeneration %}{% endfor %}",
        "{% for n in range(5000) if n is odd %}{{ n }}{% break %}{% endfor %}",
        "{% set n = namespace(a=1) %}{% set n.a = n.a - 2 %}{% set b, c = n.a, 2 %}{{ b % c }}",
        "{{ messages|selectattr('role', 'in', ['user'])|map(attribute='content')|join(', ') }}",
        "{{ '%s: %5.2f' % ('a', 1) }}{{ '{{{}: {:>4}}}'.format('a', 1) }}{{ 'abc'[::-1] * 2 }}",
        "{% for k, v in messages[0]|dictsort %}{{ k ~ v|upper|indent(2, true) }}{% endfor %}",
        "{% filter trim %} {{ dict(a=1).get('b', 10 ** 9) }}{{ missing }} {% endfilter %}",
    ],
)
def test_it_renders_as_transformers_does(template):
    from transformers.utils.chat_template_utils import render_jinja_template

    from detok._templates._sandbox import Sandbox

    messages = [{"role": "user", "content": "<é> & 'a'\nb"}]
    (expected,), _ = render_jinja_template([messages], chat_template=template)
    assert Sandbox().renderer(template)(messages=messages) == expected
