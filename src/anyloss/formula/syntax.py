"""A formula as people type it -> a checked syntax tree.

Formulas come from users and from saved models, so the text is only ever parsed, never run. The
tree that comes out holds numbers, names, arithmetic, comparisons and calls of plain names.
"""

import ast
import math
import re
import warnings

from anyloss.errors import InputError

MAX_LENGTH = 10_000
MAX_DEPTH = 40

_TOKEN = re.compile(
    r"""(?P<space>\s+)
      | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
      | (?P<quoted>`(?:[^`]|``)+`)
      | (?P<power>⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]+)
      | (?P<name>[^\W\d⁰¹²³⁴⁵⁶⁷⁸⁹][^\W⁰¹²³⁴⁵⁶⁷⁸⁹]*)
      | (?P<symbol>\*\*|<=|>=|==|!=|[-+*/^(),<>=|−–×·÷≤≥])
      | (?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)
_SPELLINGS = {"^": "**", "−": "-", "–": "-", "×": "*", "·": "*", "÷": "/", "≤": "<=", "≥": ">="}
_SUPERSCRIPTS = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")
_KEYWORDS = {"and", "or", "not", "if", "else"}
_ALLOWED = (
    *(ast.Constant, ast.Name, ast.Load, ast.Call, ast.keyword, ast.IfExp),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.UnaryOp, ast.UAdd, ast.USub),
    *(ast.Compare, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq),
    *(ast.BoolOp, ast.And, ast.Or, ast.Not),
)


def parse(text: str) -> ast.expr:
    """Read a formula. Every constant in the tree is a finite float.

    >>> ast.unparse(parse("3x^2 - |`net income`|"))
    '3.0 * x ** 2.0 - abs(net income)'
    """
    if len(text) > MAX_LENGTH:
        raise InputError(f"The formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
    if not text.strip():
        raise InputError("The formula is empty.")
    source, names = _as_python(text)
    try:
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
            tree = ast.parse(source, mode="eval").body
    except (RecursionError, MemoryError):
        raise _too_deep() from None
    except SyntaxError as error:
        if "too many nested" in error.msg:
            raise _too_deep() from None
        cause = _cause(source, names)
        raise InputError(f"Cannot read the formula {excerpt(text)}: {cause}.") from None
    _check(tree, text, names)
    return tree


def names_in(tree: ast.expr) -> list[str]:
    """The names that a formula uses as values (not as functions), sorted."""
    called = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    nodes = (node for node in ast.walk(tree) if id(node) not in called)
    return sorted({node.id for node in nodes if isinstance(node, ast.Name)})


def quote(name: str) -> str:
    """A name as it must be written in a formula."""
    token = _TOKEN.fullmatch(name)
    is_bare = token is not None and token.lastgroup == "name" and name not in _KEYWORDS
    return name if is_bare else "`" + name.replace("`", "``") + "`"


def excerpt(text: str) -> str:
    """A formula in quotes, cut to a length that suits a message."""
    text = " ".join(text.split())
    return f'"{text}"' if len(text) <= 70 else f'"{text[:67]}..."'


def _as_python(text: str) -> tuple[str, dict[str, str]]:
    """Python source in which every name is a placeholder, and the names that they stand for."""
    words: list[str] = []
    placeholders: dict[str, str] = {}
    after = "operator"  # or "name" or "value": decides where a * is implied
    open_bars = 0
    for token in _TOKEN.finditer(re.sub(r"(?<![\w`])(?:np|numpy|math)\.(?=\w+\()", "", text)):
        kind, word = token.lastgroup, token.group()
        implied = "" if after == "operator" else "*"
        if kind == "space":
            continue
        if kind == "other":
            raise InputError(
                f"The formula {excerpt(text)} cannot contain {word!r}. "
                "An odd name goes in backticks."
            )
        if kind == "number":
            if not math.isfinite(float(word)):
                raise InputError(f"The constant {excerpt(word)} is too large; the limit is 1e308.")
            word, after = repr(float(word)), "value"
        elif kind == "power":
            word, after = f"** {float(word.translate(_SUPERSCRIPTS)[:9])}", "value"
        elif kind == "quoted" or (kind == "name" and word not in _KEYWORDS):
            name = word[1:-1].replace("``", "`") if kind == "quoted" else word
            # Two names in a row are far more often a column with a space than a product.
            implied = "" if after == "name" else implied
            word, after = implied + placeholders.setdefault(name, f"_{len(placeholders)}"), "name"
        elif word == "|" and open_bars and after != "operator":
            word, after, open_bars = ")", "value", open_bars - 1
        elif word == "|":
            word = implied + placeholders.setdefault("abs", f"_{len(placeholders)}") + "("
            after, open_bars = "operator", open_bars + 1
        else:
            word = "*(" if word == "(" and after == "value" else _SPELLINGS.get(word, word)
            after = "value" if word == ")" else "operator"
        words.append(word)
    return " ".join(words), {placeholder: name for name, placeholder in placeholders.items()}


def _cause(source: str, names: dict[str, str]) -> str:
    """The likeliest reason why the source from `_as_python` is not an expression."""
    if source.count("(") != source.count(")"):
        return "its brackets do not match"
    if pair := re.search(r"(_\d+) (_\d+)", source):
        first, second = (names[name] for name in pair.groups())
        return (
            f"{excerpt(first)} and {excerpt(second)} stand side by side. Write a product with *, a "
            "call with brackets, and a name that has a space in backticks"
        )
    if " = " in source:
        return "it has an equals sign. Give only the right-hand side, or compare with =="
    return "something is missing or out of place"


def _check(tree: ast.expr, text: str, names: dict[str, str]) -> None:
    """Refuse anything but arithmetic, and put the user's names back."""
    pending: list[tuple[ast.AST, int]] = [(tree, 0)]
    while pending:
        node, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise _too_deep()
        if not isinstance(node, _ALLOWED) or (isinstance(node, ast.keyword) and not node.arg):
            raise InputError(f"The formula {excerpt(text)} must be one arithmetic expression.")
        if isinstance(node, ast.Name):
            node.id = names[node.id]
        elif isinstance(node, ast.keyword):
            node.arg = names[str(node.arg)]
        # A long sum leans left, one level a term. People do not see that as nesting.
        for child in ast.iter_child_nodes(node):
            continues = is_sum(node) and is_sum(child) and child is getattr(node, "left", None)
            pending.append((child, depth + (not continues)))


def is_sum(node: ast.AST) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub)


def terms_of(node: ast.expr) -> list[tuple[int, ast.expr]]:
    """The terms of a sum with their signs, found without recursion since sums may be long."""
    terms = []
    while isinstance(node, ast.BinOp) and is_sum(node):
        terms.append((1 if isinstance(node.op, ast.Add) else -1, node.right))
        node = node.left
    return [(1, node), *reversed(terms)]


def _too_deep() -> InputError:
    return InputError(f"The formula is nested too deeply; the limit is {MAX_DEPTH} levels.")
