"""Reads a JavaScript script by translating its statements into Python's syntax tree."""

import ast
from functools import partial

from remit.effects import marks
from remit.effects.programs.command import Command
from remit.effects.scripts import strings, tokens
from remit.effects.scripts.javascript_expressions import ExpressionParser
from remit.effects.scripts.javascript_tokens import UnreadableError, tokenise
from remit.effects.scripts.nodes import Binding, Block, Closure
from remit.effects.scripts.reader import Reader
from remit.effects.scripts.values import Items, Thing

_DECLARATIONS = ("const", "let", "var")


def judge(command: Command, code: str, file: str, arguments: list[str]) -> None:
    reader = Reader("javascript", command, arguments, partial(_parse, command, arguments))
    folder = strings.parent(command.path(file))
    reader.provided |= {
        **dict.fromkeys(["globalThis.__dirname", "meta.dirname"], folder),
        **dict.fromkeys(["globalThis.__filename", "meta.filename", "meta.url"], command.path(file)),
        "process.argv": Items(["node", *([] if file == "-c" else [file]), *arguments]),
        "process.execPath": "node",
        "process.env": Thing("process.env", marks.ENVIRONMENT),
        "process.stdin": Thing("File", command.stdin or ""),
        "path.sep": "/",
    }
    reader.read(code)


def _parse(command: Command, arguments: list[str], code: str) -> list[ast.stmt] | None:
    try:
        parser = _Parser(tokenise(command.survey, code))
    except UnreadableError:
        command.survey.unknown("the JavaScript code could not be parsed")
        return None
    try:
        statements = parser.statements("")
    except UnreadableError:
        # It may use more of TypeScript than is known here.
        tokens.judge("javascript", command, code, arguments)
        return None
    if {"-p", "-pe", "--print"} & set(command.arguments[:4]) and isinstance(last := [None, *statements][-1], ast.Expr):
        last.value = ast.Call(ast.Attribute(ast.Name("console"), "log"), [last.value], [])
    return statements


class _Parser(ExpressionParser):
    def statements(self, closer: str) -> list[ast.stmt]:
        """Read through `closer`, or to the end. Functions and imports come first, as they do when it runs."""
        hoisted: list[ast.stmt] = []
        others: list[ast.stmt] = []
        while not (self.accept(closer) if closer else self.peek().kind == "end"):
            is_hoisted = self.word(1 if self.word() == "async" else 0) == "function" or self._is_import()
            (hoisted if is_hoisted else others).extend(self._statement())
        return hoisted + others

    def block(self) -> list[ast.stmt]:
        self.expect("{")
        return self.statements("}")

    def _is_import(self) -> bool:
        return self.word() == "import" and self.word(1) not in ("(", ".")

    def _statement(self) -> list[ast.stmt]:
        if self._is_import():
            return self._import()
        if self.word() == "{":
            return [Block(self.block())]
        if self.word() == "async" and self.word(1) == "function":
            self.take()
        keyword = self.accept(";", "export", "function", "class", "if", "while", "do", "for", "try", "switch")
        match keyword:
            case ";" | "export":
                self.accept("default" if keyword == "export" else ";")
                return []
            case "function":
                self.accept("*")
                name = self.take("name").text
                return [ast.Expr(Binding(ast.Name(name), self.function(name), declares=True))]
            case "class":
                return [self._class()]
            case "if" | "while":
                test, body = self._condition(), self._statement()
                return [ast.If(test, body, self._statement() if self.accept("else") else [])]
            case "do":
                return self._statement()
            case "for":
                return [Block(self._loop())]
            case "try":
                return [self._attempt()]
            case "switch":
                return [self._switch()]
        found = self._simple()
        # Anything else on the same line is grammar that is not known, and is not to be misread.
        if not (self.accept(";") or self.word() == "}" or self.peek().starts_line):
            raise UnreadableError
        return found

    def _simple(self) -> list[ast.stmt]:
        if self.word() in _DECLARATIONS:
            return self._declarations(declares=self.take().text != "var")
        keyword = self.accept("return", "throw", "break", "continue")
        if keyword and (self.word() in (";", "}") or self.peek().starts_line):
            return [ast.Break()] if keyword in ("break", "continue") else []
        return [ast.Return(self.sequence()) if keyword == "return" else ast.Expr(self.sequence())]

    def _declarations(self, *, declares: bool) -> list[ast.stmt]:
        found: list[ast.stmt] = []
        while not found or self.accept(","):
            target = self.primary()
            self.skip_type(":")
            value = self.expression() if self.accept("=") else ast.Constant(None)
            if isinstance(value, Closure) and isinstance(target, ast.Name):
                value.name = target.id
            found.append(ast.Expr(Binding(target, value, declares)))
        return found

    def _condition(self) -> ast.expr:
        self.expect("(")
        test = self.sequence()
        self.expect(")")
        return test

    def _loop(self) -> list[ast.stmt]:
        self.accept("await")
        self.expect("(")
        start: list[ast.stmt] = []
        if self.word(1) in ("of", "in"):
            start = self._declarations(declares=True)
        elif self.word() != ";":
            start = self._simple()
        if way := self.accept("of", "in"):
            items = self.sequence()
            self.expect(")")
            match start:
                case [ast.Expr(Binding(target))]:
                    keys = ast.Call(ast.Attribute(ast.Name("Object"), "keys"), [items], [])
                    return [ast.For(target, items if way == "of" else keys, self._statement(), [])]
            raise UnreadableError
        self.expect(";")
        test = ast.Constant(True) if self.word() == ";" else self.sequence()
        self.expect(";")
        advance: list[ast.stmt] = [ast.Expr(part) for part in self.listed(")", self.expression)]
        # The body is followed once, with the counter as it is at the start and as it is later.
        return [*start, ast.If(test, advance, []), ast.If(ast.Constant(True), self._statement(), [])]

    def _attempt(self) -> ast.stmt:
        body, handlers = self.block(), []
        if self.accept("catch"):
            if self.word() == "(":
                self._condition()
            handlers.append(ast.ExceptHandler(None, None, [Block(self.block())]))
        return ast.Try([Block(body)], handlers, [], self.block() if self.accept("finally") else [])

    def _switch(self) -> ast.stmt:
        ways = [ast.If(self._condition(), [], [])]
        self.expect("{")
        while not self.accept("}"):
            if label := self.accept("case", "default"):
                ways.append(ast.If(self.sequence() if label == "case" else ast.Constant(True), [], []))
                self.expect(":")
            else:
                ways[-1].body += self._statement()
        return Block([*ways])

    def _class(self) -> ast.stmt:
        name = self.take("name").text
        bases = [self.expression()] if self.accept("extends") else []
        body: list[ast.stmt] = []
        self.expect("{")
        while not self.accept("}"):
            if not self.accept(";"):
                key, value = self.member()
                target = ast.Name(str(key.value) if isinstance(key, ast.Constant) else "")
                body.append(ast.Expr(Binding(target, value.value if isinstance(value, Binding) else value, True)))
        return ast.ClassDef(name, bases, [], body, [])

    def _import(self) -> list[ast.stmt]:
        self.take()
        targets: list[ast.expr] = []
        while self.peek().kind != "string" and not self.accept("from"):
            if self.accept("{"):
                pairs = self.listed("}", self._imported)
                targets.append(ast.Dict([key for key, _ in pairs], [name for _, name in pairs]))
            elif not self.accept(",", "*", "as"):
                targets.append(ast.Name(self.take("name").text))
        module = ast.Call(ast.Attribute(ast.Name("module"), "require"), [ast.Constant(self.take("string").text)], [])
        return [ast.Expr(module), *(ast.Expr(Binding(target, module, declares=True)) for target in targets)]

    def _imported(self) -> tuple[ast.expr | None, ast.expr]:
        name = self.take().text
        return ast.Constant(name), ast.Name(self.take("name").text if self.accept("as") else name)
