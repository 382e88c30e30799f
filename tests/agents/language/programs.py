"""Random programs, as lists of tokens, and random ways to space them."""

from hypothesis import strategies as st

_NAMES = ["x", "item", "Result", "agent", "type", "policy", "memory", "with", "allow", "_", "null", "seconds"]
_LITERALS = [
    '"a"',
    '"// no # comment"',
    '"q\\"}"',
    '"two\n  lines"',
    "1",
    "100_000",
    "0.5",
    "30s",
    "20.seconds",
    "true",
]
_OPERATORS = ["||", "&&", "==", "!=", "in", "<", ">", "<=", ">=", "+", "-", "*", "/", "%"]
_GAPS = [" ", " ", " ", " ", "\t", "\n", "\n\n\n  ", " // note {}\n", '\n# "{} }}\n', "\n\n//{}\n\n"]


class _Maker:
    """Each method returns tokens in one string, joined by NUL."""

    def __init__(self, random):
        self.pick, self.count = random.choice, random.randint

    def some(self, make, separators=(",",), most=3):
        separator = self.pick(separators)
        items = [make() for _ in range(self.count(0, most))]
        return _join(f"\0{separator}\0".join(items), self.pick(["", separator]) if items else "")

    def name(self):
        return self.pick(_NAMES)

    def value(self):
        return self.pick([*_LITERALS, *_NAMES])

    def type(self, depth=2):
        return _join("Map", "<", self.type(depth - 1), ",", "T", ">") if depth and self.count(0, 1) else "String"

    def array(self, depth):
        return _join("[", self.some(lambda: self.expression(depth)), "]")

    def record(self, depth):
        return _join(
            "{", self.some(lambda: _join(self.pick(["k", '"k"', "in"]), ":", self.expression(depth)), (",", "")), "}"
        )

    def expression(self, depth):
        if depth <= 0:
            return self.pick([self.value(), "vault://a/b-c"])
        below = depth - 1
        return self.pick([
            self.value,
            lambda: _join(self.expression(below), self.pick(_OPERATORS), self.expression(below)),
            lambda: _join(self.pick(["!", "-", "not"]), self.expression(below)),
            lambda: _join("(", self.expression(below), ")"),
            lambda: _join(self.expression(below), ".", self.name()),
            lambda: _join(self.expression(below), "[", self.expression(below), "]"),
            lambda: _join("f", "(", self.some(lambda: _join(self.pick(["", "k\0=", "k\0:"]), self.expression(below))), ")"),
            lambda: _join("(", "x", "=>", self.expression(below), ")"),
            lambda: _join("Point", "{", "k", ":", self.expression(below), "}"),
            lambda: self.array(below),
            lambda: self.record(below),
            lambda: _join("(", "if", "x", "{", self.value(), "}", "else", self.block(below), ")"),
        ])()  # fmt: skip

    def block(self, depth):
        return _join("{", self.some(lambda: self.statement(depth - 1), ("",), 2) if depth > 0 else "", "}")

    def statement(self, depth):
        value = self.expression(depth)
        return self.pick([
            lambda: _join("let", self.name(), "=", value, ";"),
            lambda: _join("return", self.pick(["", value]), ";"),
            lambda: _join(self.pick(["x", "x\0.\0y", "x\0[\0y\0]"]), self.pick(["=", "+=", "%="]), value, ";"),
            lambda: _join("f", "(", value, ")", ";"),
            lambda: _join("if", value, self.block(depth), self.pick(["", _join("else", "if", "x", self.block(depth))])),
            lambda: _join("if", "let", "Some", "(", "x", ")", "=", value, self.block(depth)),
            lambda: _join("for", "x", "in", value, self.block(depth)),
            lambda: _join("match", value, "{", self.some(lambda: _join(self.pick(["_", "1", '"a"']), "=>", self.pick([self.value(), self.block(depth)])), (",", "")), "}"),
            lambda: _join("try", self.block(depth), "catch", "(", self.pick(["", "Oops"]), "e", ")", self.block(depth)),
        ])()  # fmt: skip

    def braces(self, make):
        return _join("{", self.some(make, (",", "")), "}")

    def setting(self, separators=("=", ":"), values=()):
        return _join(self.name(), self.pick(separators), self.pick([self.value(), *values]))

    def policy(self):
        def rule():
            condition = self.pick(["", _join("if", self.expression(2))])
            return _join(self.pick(["allow", "deny", "require", "audit"]), ":", self.expression(1), condition)

        return _join("policy", self.name(), self.braces(rule))

    def signature(self):
        parameters = self.some(lambda: _join(self.name(), ":", self.type()), (",", ""))
        return _join("(", parameters, ")", self.pick(["", _join("->", self.type())]))

    def function(self):
        return _join("function", self.name(), self.signature(), self.block(3))

    def member(self):
        return self.pick([
            self.policy,
            self.function,
            lambda: _join("capabilities", self.pick("=:"), "[", self.some(lambda: self.pick(['"a"', "b"])), "]"),
            lambda: _join("with", self.some(lambda: self.setting("=", [self.array(0)]), (",", "")), self.block(3)),
        ])()  # fmt: skip

    def item(self):
        def bare():
            return self.setting([""])

        return self.pick([
            self.policy,
            self.function,
            lambda: _join("metadata", self.braces(lambda: self.setting(values=[self.array(1), self.record(1)]))),
            lambda: _join("agent", self.name(), self.pick(["", self.signature()]), self.braces(self.member)),
            lambda: _join("type", self.name(), "=", self.pick([self.type(), self.braces(lambda: _join("k", ":", self.type()))])),
            lambda: _join("schedule", self.name(), self.braces(self.setting)),
            lambda: _join("channel", self.name(), self.braces(lambda: self.pick([self.setting(), self.policy(), _join("data_classification", self.braces(self.setting))]))),
            lambda: _join("memory", self.name(), self.braces(lambda: self.pick([bare(), _join("search", self.braces(bare))]))),
            lambda: _join("webhook", self.name(), self.braces(lambda: self.pick([bare(), _join("filter", self.braces(bare))]))),
        ])()  # fmt: skip


def _join(*parts):
    return "\0".join(parts)


@st.composite
def programs(draw):
    random = draw(st.randoms(use_true_random=True))
    maker = _Maker(random)
    tokens = [token for _ in range(random.randint(1, 4)) for token in maker.item().split("\0") if token]
    return "".join(random.choice(_GAPS).format(place) + token for place, token in enumerate([*tokens, ""]))
