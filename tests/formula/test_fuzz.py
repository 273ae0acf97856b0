"""Whatever the text, a formula is either read or refused: it never crashes, hangs or runs."""

import ast
import builtins
import signal
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anyloss import InputError
from anyloss.formula import shape
from anyloss.formula.functions import NUMPY
from anyloss.formula.syntax import parse
from anyloss.problem.losses import resolve
from anyloss.problem.named import NAMED
from anyloss.rows import Matrix
from anyloss.tables import encode_frame

NUMBERS = ["0", "1", "2", "0.5", "9", "400", "1e-300", "1e308", "pi"]
OPERATORS = ["+", "-", "*", "/", "^", "<", ">=", "==", "!=", "and", "or", ""]
CODE = [
    "canary()",
    "__import__",
    "lambda",
    "'",
    '"',
    ".",
    "[",
    "]",
    ":=",
    ";",
    "\n",
    "#",
    "\\",
    "\0",
]
WORDS = [*NUMBERS, *OPERATORS, *NUMPY, *NAMED, *CODE, *"ryp()()(),|`=²", "if", "else", "not", "q"]


def formulas(names):
    def combined(part):
        functions = st.sampled_from(list(NUMPY))
        return st.one_of(
            st.builds("({} {} {})".format, part, st.sampled_from(OPERATORS), part),
            st.builds("{}({})".format, functions | st.sampled_from(["-", "not "]), part),
            st.builds("{}({}, {})".format, st.sampled_from(["max", "min", "hypot"]), part, part),
            st.builds("{}({}, {}, {})".format, st.sampled_from(["where", "clip"]), *[part] * 3),
        )

    return st.recursive(st.sampled_from(names) | st.sampled_from(NUMBERS), combined, max_leaves=9)


soup = st.lists(st.sampled_from(WORDS), max_size=12).map(" ".join)


@pytest.fixture(autouse=True)
def guards(monkeypatch):
    """Fail if `canary` is ever called, and turn a hang into a failure."""

    def hung(*_):
        pytest.fail("A formula hung.")

    monkeypatch.setattr(builtins, "canary", lambda *_: pytest.fail("Code was run."), raising=False)
    if hasattr(signal, "setitimer"):
        signal.signal(signal.SIGVTALRM, hung)
        signal.setitimer(signal.ITIMER_VIRTUAL, 60)
    yield
    if hasattr(signal, "setitimer"):
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def fuzzed(count):
    return settings(max_examples=count, suppress_health_check=["function_scoped_fixture"])


def use_as_loss(text):
    """Do all that a fit does with a loss."""
    r = np.array([-2.0, 0.0, 0.5])
    with suppress(InputError), np.errstate(all="ignore"):
        loss = resolve(text)
        y, data = r + 3, dict.fromkeys(loss.columns, r + 4)
        curve = loss.curve(y, data)
        for values in curve.value(r), *curve.value_and_slope(r), curve.curvature(r):
            assert (values.shape, values.dtype.kind in "fiub") == (r.shape, True)
        shape.kinks(curve)
        shape.is_convex(curve)
        assert resolve(str(loss)) == loss


@fuzzed(600)
@given(soup | st.text(max_size=20))
def test_any_text_is_refused_or_is_nothing_but_arithmetic(text):
    with suppress(InputError):
        for node in ast.walk(parse(text)):
            assert not isinstance(node, ast.Attribute | ast.Subscript | ast.Lambda | ast.NamedExpr)
            assert not isinstance(node, ast.Constant) or type(node.value) is float
    use_as_loss(text)


@fuzzed(200)
@given(formulas(["r", "r", "y", "p", "cost"]))
def test_any_formula_is_refused_or_works_as_a_loss(text):
    use_as_loss(text)


@fuzzed(200)
@given(st.sampled_from(list(NAMED)), formulas(["r"]) | soup)
def test_any_setting_of_a_named_loss_is_refused_or_works(name, setting):
    use_as_loss(f"{name}({setting})")


@fuzzed(200)
@given(formulas(["x0", "x1", "category(x1)"]) | soup)
def test_any_formula_is_refused_or_works_as_a_feature(text):
    with suppress(InputError):
        encoding, matrix, _ = encode_frame(np.array([[1.0, 2], [0, 3], [-4, 2]]), [text])
        assert Matrix.of(matrix).to_array().shape == (3, len(encoding.names))


@pytest.mark.parametrize("name", ["canary()", "r); canary(", "\ncanary()\n", "'+canary()+'", "np"])
def test_a_column_name_that_is_code_stays_a_name(name):
    loss = resolve(f"`{name}` * abs(r)")
    assert loss.curve(0.0, {name: np.array([3.0])}).value(np.array([-2.0])).tolist() == [6]


def nested(pattern, depth):
    text = "r"
    for level in range(depth):
        text = pattern.format(text, level + 2)
    return text


COSTLY = {
    "tower": "r^2 * 9^9^9^9",
    "power of a product": "(3r)^999999999",
    "power of a power": nested("({})^9", 18),
    "power of a sum": "(r + y + 1)^400",
    "maxima": nested("max({}, {}*r)", 18),
    "absolute values": nested("abs({} - {})", 18),
    "conditions": nested("where({} > {}, r, -r)", 18),
    "smooth functions": nested("tanh({}*{})", 18),
    "long sum": "+".join(f"abs(r-{k})" for k in range(800)),
    "long maximum": "max(" + ",".join(f"{k}r-{k * k}" for k in range(700)) + ")",
    "product": "*".join(f"sin(r+{k})" for k in range(36)),
    "no closed form": "abs(p - sin(p - r)) + max(p^r, hypot(p, r))",
    "high root": "abs((r + 1)^400 - y)",
}


@pytest.mark.parametrize("kind", COSTLY)
def test_a_formula_that_would_swell_is_read_or_refused_without_hanging(kind):
    use_as_loss(COSTLY[kind])


@pytest.mark.parametrize(
    ("text", "kink"),
    [
        ("abs(log(p) - log(y))", 0),
        ("abs(sqrt(p) - 1)", 3),
        ("abs(p^3 + 8)", 6),
        ("abs(2^p - y)", 2),
        ("abs(sigmoid(p) - 2/y)", 4),
        ("max(r/p - 1, 0)", 2),
        ("max(r/sqrt(p) - 3, 0)", 3),
    ],
)
def test_a_kink_is_found_without_a_general_solver(text, kink):
    with np.errstate(all="ignore"):
        found = shape.kinks(resolve(text).curve(np.array([4.0])))
    level = 4 if resolve(text).has_own_scale else 0  # its argument is then -p, and not y - p
    assert [level + float(np.squeeze(each.at)) for each in found] == pytest.approx([kink])
