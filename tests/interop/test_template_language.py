"""The Jinja language against transformers: each operation on each kind of value, and seeded random
templates. Where transformers renders, the text must be the same. Where it raises an error, ours
may render instead, since no working template can depend on that."""

import itertools
import random
import re

import jinja2.defaults
from test_templates import compare
from text_driver import ask_driver

VALUES = r"""missing; none; true; false; 0; 1; -3; 12; 0.0; 2.5; -1e-07; 1234567.891; ''; 'a'; '12';
' -1.5 '; 'Ab cD-e ßǆ'; ' a, b\n\n\tc\r\n'; '<b x="1">R&amp;D\'s</b>'; '%s é😀 {}'; '<a>'|safe; [];
[3, 1, 2]; ['b', 'A', 'a']; [[1, 'x'], [0, none]]; [{'a': 2, 'b': 'x'}, {'a': 1}]; (); (1, 'a'); {};
{'b': 1, 'a': [2]}; {'a': 1}.keys(); {'a': 1}.items(); range(3); range(9, 0, -4); [1, 0, 2]|select;
namespace(a=1)"""
FILTERS = """abs attr('a') batch(2)|list batch(2,'x')|list capitalize center(9) count d d('x',true)
dictsort dictsort(true,'value',true) e filesizeformat first float float(1) forceescape format(1)
groupby('a') groupby(0) indent indent(2,true,true) int int(7,16) items|list join join('-','a') last
length list lower map('string')|list map(attribute='b',default=0)|list max min max(attribute='a')
reject|list rejectattr('b')|list replace('a','bb') reverse|list round round(1,'floor')
round(-1) safe select('string')|list selectattr('a','gt',1)|list slice(2)|list slice(2,0)|list sort
sort(true,true) sort(attribute='a') string sum sum('a') title tojson tojson(indent=1)
tojson(true,sort_keys=true) trim trim('a') truncate(5,leeway=0) unique|list upper urlencode
wordcount xmlattr"""
TESTS = """boolean callable defined divisibleby(3) escaped even false filter float integer iterable
lower mapping none number odd sequence string test true undefined upper"""
METHODS = """capitalize() casefold() center(6,'*') copy() count('a') count(1) endswith(('a','2'))
expandtabs() expandtabs(3) find('b') find('',99) count('',2,1) format(1) get('a')
get('z',0) index(1) index('a')
isalnum() isalpha() isascii() isdecimal() isdigit() isidentifier() islower() isnumeric()
isprintable() isspace() istitle() isupper() items() join(['x','y']) keys() ljust(4) lower() lstrip()
partition('b') removeprefix('a') removesuffix('2') replace('','-',2) rfind('a') rjust(4)
rpartition('b') rsplit(none,1) rstrip('2') split() split(',') splitlines() startswith('',99)
startswith('b',1) strip() swapcase() title() upper() values() zfill(6) a b 0"""
SUBSCRIPTS = "0 -1 9 'a' none 1.0 true 1: :-1 ::-1 1:9:2 -9:2 'a':"
PERCENT_FORMATS = "%s %r %5s %-5d %05d %+.1f %x %#o %e %g %.3s %(a)s"
BRACE_FORMATS = "{} {!r} {:6} {:*^7} {:>06} {:+} {:,} {:.1f} {:e} {:b} {:#x} {:.1%} {0.a}"
OPERATORS = "+ - * / // % ** ~ == != < <= > >= in and or"
# What docs/templates.md lists as refused.
REFUSALS = re.compile(
    "cannot be printed|over 64 bits|not a finite real|marked safe|dict_(keys|items)"
)


def assert_same(templates, variables=({},)):
    messages = [{"role": "user", "content": "Hi"}]
    requests = [
        {"template": template, "messages": messages, "variables": given}
        for template in templates
        for given in variables
    ]
    results = list(compare(requests))
    faults = [
        f"{request['template'][-300:]!r} {request['variables']}: {got}, not {want!r}"
        for request, got, want in results
        if want is not None
        and got.get("text") != want
        and not REFUSALS.search(got.get("error", ""))
    ]
    assert not faults, "\n".join(faults[:20])
    assert sum("text" in got for _, got, _ in results) > len(results) / 10


def assert_same_on_values(expressions, names="a"):
    """Tries each expression with every value under each of the one-letter `names`."""
    values = re.split(r";\s", VALUES)
    choices = "".join(f"{{% set {n} = [{', '.join(values)}][{n}_index] %}}" for n in names)
    indices = itertools.product(range(len(values)), repeat=len(names))
    assert_same(
        [f"{choices}{{{{ [{expression}] }}}}" for expression in expressions],
        [{f"{n}_index": i for n, i in zip(names, row, strict=True)} for row in indices],
    )


def test_only_the_documented_names_are_missing():
    def missing(names, question):
        source = f"{{% for name in names if not ({question}) %}}{{{{ name }}}} {{% endfor %}}"
        request = {"template": source, "messages": [{}], "variables": {"names": sorted(names)}}
        return ask_driver([request])[0]["text"].split()

    filters = ["pprint", "random", "striptags", "urlize", "wordwrap"]
    methods = [name for name in dir(str) if not name.startswith("_")]
    assert missing(jinja2.defaults.DEFAULT_FILTERS, "name is filter") == filters
    assert missing(jinja2.defaults.DEFAULT_TESTS, "name is test") == []
    assert missing(methods, "''[name]") == ["encode", "maketrans", "translate"]


def test_filters():
    assert_same_on_values(f"a|{name}" for name in FILTERS.split())


def test_tests():
    assert_same_on_values(f"a is {name}" for name in TESTS.split())


def test_methods_and_subscripts():
    assert_same_on_values(f"a.{call}" for call in METHODS.split())
    assert_same_on_values(f"a[{key}]" for key in SUBSCRIPTS.split())


def test_formats():
    assert_same_on_values(f"'{spec}' % a" for spec in PERCENT_FORMATS.split())
    assert_same_on_values(f"'{spec}'.format(a)" for spec in BRACE_FORMATS.split())


def test_operators():
    assert_same_on_values(["-a", "+a", "not a", "dict(a)", "dict.fromkeys(a, 1)", "{a: 1}"])
    assert_same_on_values((f"a {symbol} b" for symbol in OPERATORS.split()), names="ab")


def test_precedence():
    rng = random.Random(1)
    operands = ["1", "2", "3", "-2", "n", "-n", "n|abs", "n is odd", "not n", "(n + 1)", "[n][0]"]
    joints = [*OPERATORS.replace("**", "").replace("in", "").split(), "if", "if n else"]
    chains = [
        " ".join(rng.choice(joints if i % 2 else operands) for i in range(7)) for _ in range(2000)
    ]
    assert_same([f"{{{{ {chain} }}}}" for chain in chains], [{"n": 0}, {"n": 5}])


def test_white_space_control():
    rng = random.Random(2)
    gaps = ["", "", " ", "\t", "\n", "\n", "\r\n", "\r", "x", "\u00a0", "\x0c", "\u2028"]
    tags = ["{{< 1 >}}", "{#< c >#}", "{%< set a = 1 >%}", "{%< if 1 >%}_{%< endif >%}"]
    tags += ["{%< raw >%}_{{_{%< endraw >%}", "{%< for i in 'ab' >%}_{%< endfor >%}"]

    def fill(match):
        if match[0] == "_":
            return "".join(rng.choices(gaps, k=3))
        return rng.choice(["", "", "", "-", "+"])

    shapes = ["_" + "_".join(rng.choices(tags, k=2)) + "_" for _ in range(4000)]
    assert_same([re.sub("[_<>]", fill, shape) for shape in shapes])


def random_statements(rng, depth):
    """Statements that assign and print the same few names, in every kind of scope."""
    simple = ["{{ V }},", "{{ V }},", "{% set V = N %}", "{% set V = V ~ N %}"]
    simple += ["{% set ns.x = V %}{{ ns.x }}", "{{ m(N) if m is defined }}"]
    blocks = [
        "{% if V %}B{% endif %}",
        "{% if V %}B{% elif V %}B{% else %}B{% endif %}",
        "{% for V in [N, N] %}B{% endfor %}",
        "{% for i in [N, N] if V %}B{% else %}B{% endfor %}",
        "{% with V = V %}B{% endwith %}",
        "{% set V %}B{% endset %}",
        "{% filter upper %}B{% endfilter %}",
        "{% macro m(V, z=V) %}{{ z }}B{% endmacro %}",
        "{% generation %}B{% endgeneration %}",
    ]

    def fill(match):
        if match[0] == "B":
            return random_statements(rng, depth - 1)
        return rng.choice("abc" if match[0] == "V" else "0123")

    chosen = rng.choices(simple * 2 + blocks * (depth > 0), k=rng.randint(1, 4))
    return re.sub("[VNB]", fill, "".join(chosen))


def test_scopes():
    rng = random.Random(3)
    # Reading a and b here keeps Jinja from hiding them; see docs/templates.md.
    opening = "{% set ns = namespace(x=[a, b]) %}"
    templates = [opening + random_statements(rng, 3) for _ in range(2000)]
    assert_same(templates, [{}, {"a": "A", "b": "B"}])
