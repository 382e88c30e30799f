"""Parses bash's grammar in one pass. A form that it cannot be sure of is an error, never a guess."""

import re
from collections.abc import Callable, Iterator

from remit.effects.shell import syntax
from remit.effects.shell.syntax import Assignment, Node, Redirect, Sequence, Test, Text, Word, literal
from remit.effects.shell.words import WordReader

_END = r"(?=[ \t\n;&|()]|[<>](?!\()|\Z)"
_CLOSERS = frozenset(["then", "elif", "else", "fi", "do", "done", "esac", "}"])
_RESERVED = re.compile(
    rf"(?:if|then|elif|else|fi|while|until|for|select|in|do|done|case|esac|function|time|coproc|[{{}}!]|\[\[|\]\]){_END}"
)
_BLANKS = re.compile(r"(?>[ \t]++|\\\n)*+(?:#[^\n]*+)?")
_SPLIT_OPERATOR = re.compile(r"[<>(&|;](?:\\\n)+[<>(&|;-]")
_REDIRECT = re.compile(r"(?:(\d+|\{\w+\})(?=[<>]))?(&>>|&>|<<<|<<-|<<|<&|<>|>&|>>|>\||[<>](?!\())", re.ASCII)
_PLAIN_NAME = re.compile(r"[\w./-]++(?=[ \t\n;&|)]|\Z)", re.ASCII)
_PLAIN_WORDS = re.compile(r"(?>[ \t]++[\w./=:,+@%~^*-]++(?=[ \t\n;&|)]|\Z)){1,1000}+", re.ASCII)
_COMMAND_END = re.compile(r"[ \t]*+(?=[\n;|)]|&&|\Z)")
_ASSIGNED = re.compile(r"([A-Za-z_]\w*+)(?=\+?=|\[)", re.ASCII)
_EQUALS = re.compile(r"\+?=")
_FUNCTION = re.compile(r"([\w:.+-]++)[ \t]*+\([ \t]*+\)", re.ASCII)
_TIME_OPTIONS = re.compile(r"(?:[ \t]+(?:-p|--)(?=\s))*")
_CASE_END = re.compile(r";;&|;;|;&")
_TEST_OPERATOR = re.compile(r"[()&|]|[<>](?!\()")


class Parser(WordReader):
    def __init__(self, text: str, step: Callable[..., None], depth: int = 0) -> None:
        super().__init__(text, step, depth)
        self._heredocs: list[tuple[Redirect, str, bool]] = []
        self._in_substitution = False

    def lines(self) -> Iterator[Node]:
        """Yield each complete line. Like bash, this reaches a syntax error only after the lines before it."""
        self._newlines()
        while self.peek():
            line = self._sequence(one_line=True)
            if self.peek() not in ("\n", ""):
                self.fail(f"unexpected {self.peek(8).split()[0]!r}" if self.peek().strip() else "unexpected character")
            self._newlines()
            yield line

    def script(self) -> Node:
        return Sequence(list(self.lines()))

    def parenthesised(self) -> Node:
        outer = self._heredocs, self._in_substitution
        self._heredocs, self._in_substitution = [], True
        body = self._sequence()
        if self._heredocs or not self.take(")"):
            self.fail("no closing )")
        self._heredocs, self._in_substitution = outer
        return body

    def _blanks(self) -> None:
        char = self.text[self.at : self.at + 1]
        if char not in " \t\\#":
            return
        if char == "\\" and _SPLIT_OPERATOR.match(self.text, max(self.at - 1, 0)):
            self.fail("a line break inside an operator")
        self.match(_BLANKS)

    def _newlines(self) -> None:
        self._blanks()
        while self.take("\n"):
            self.step()
            waiting, self._heredocs = self._heredocs, []
            for redirect, delimiter, expands in waiting:
                body = self._heredoc(delimiter, strips_tabs=redirect.operator == "<<-", expands=expands)
                redirect.target = self.inner(body).heredoc_body() if expands else [Text(body, quoted=True)]
            self._blanks()

    def _heredoc(self, delimiter: str, *, strips_tabs: bool, expands: bool) -> str:
        pattern = re.compile(r"((?>[^\\\n]++|\\.?)*+)\n?" if expands else r"([^\n]*+)\n?", re.DOTALL)
        body: list[str] = []
        while self.peek() and (found := self.match(pattern)):
            self.step(len(body) % 4 == 0)
            line = found[1].replace("\\\n", "") if expands else found[1]
            line = line.lstrip("\t") if strips_tabs else line
            if line == delimiter:
                break
            # Inside $( ), bash also ends a heredoc at a line such as `EOF)`.
            if self._in_substitution and line.startswith(delimiter) and ")" in line[len(delimiter) :]:
                if line[len(delimiter)] != ")":
                    self.fail("an unclear end of a heredoc")
                self.at = found.end(1) - len(line) + len(delimiter)
                break
            body.append(line + "\n")
        return "".join(body)

    def _keyword(self) -> str:
        self._blanks()
        found = _RESERVED.match(self.text, self.at)
        return found[0] if found else ""

    def _accept(self, keyword: str) -> bool:
        return self._keyword() == keyword and self.take(keyword)

    def _until(self, keyword: str) -> Node:
        body = self._sequence()
        if not self._accept(keyword):
            self.fail(f"no {keyword}")
        return body

    def _sequence(self, *, one_line: bool = False) -> Node:
        self.descend()
        commands = []
        while True:
            if not one_line:
                self._newlines()
            if self._keyword() in _CLOSERS or self.peek() in "\n)" or _CASE_END.match(self.text, self.at):
                break
            command = self._and_or()
            in_background = self.take("&")
            commands.append(syntax.Subshell(command) if in_background else command)
            if not (
                in_background or self.peek() == "\n" or (not _CASE_END.match(self.text, self.at) and self.take(";"))
            ):
                break
        self.depth -= 1
        return commands[0] if len(commands) == 1 else Sequence(commands)

    def _and_or(self) -> Node:
        first, rest = self._pipeline(), []
        while (operator := self.peek(2)) in ("&&", "||"):
            self.at += 2
            self._newlines()
            rest.append((operator, self._pipeline()))
        return syntax.AndOr(first, rest) if rest else first

    def _pipeline(self) -> Node:
        start, negated = self.at, False
        while (keyword := self._keyword()) in ("!", "time"):
            self.step()
            self.take(keyword)
            if keyword == "!":
                negated = not negated
            else:
                self.match(_TIME_OPTIONS)
        commands = [self._command()]
        while self.peek(2) != "||" and (self.take("|&") or self.take("|")):
            self._newlines()
            commands.append(self._command())
        return syntax.Pipeline(commands, negated, self.text[start : self.at].strip())

    def _command(self) -> Node:
        self.step()
        keyword = self._keyword()
        if keyword == "function":
            self.take(keyword)
            self._blanks()
            found = self.match(_FUNCTION)
            return self._function(found[1] if found else literal(self.word()))
        if found := self.match(_FUNCTION):
            return self._function(found[1])
        if keyword in ("", "time") and self.peek() != "(":
            return self._simple()
        body = self._compound(keyword)
        redirects = []
        while redirect := self._redirect():
            redirects.append(redirect)
        return syntax.Redirected(body, redirects) if redirects else body

    def _function(self, name: str | None) -> Node:
        self._newlines()
        self.descend()
        function = syntax.Function(name or self.fail("an unusual function name"), self._command())
        self.depth -= 1
        return function

    def _compound(self, keyword: str) -> Node:
        if (expression := self.arithmetic()) is not None:
            return Test([[syntax.Arithmetic(expression)]])
        if self.take("("):
            body = self._sequence()
            return syntax.Subshell(body) if self.take(")") else self.fail("no closing )")
        self.take(keyword)
        match keyword:
            case "{":
                return self._until("}")
            case "if":
                return self._if()
            case "while" | "until":
                return syntax.While(self._until("do"), self._until("done"))
            case "for" | "select":
                return self._for()
            case "case":
                return self._case()
            case "[[":
                return self._test()
        return self.fail(f"unexpected {keyword!r}")

    def _if(self) -> Node:
        branches = [(self._until("then"), self._sequence())]
        while self._accept("elif"):
            branches.append((self._until("then"), self._sequence()))
        self._accept("else")
        return syntax.If(branches, self._until("fi"))

    def _for(self) -> Node:
        self._blanks()
        if (expression := self.arithmetic()) is not None:
            return syntax.While(Test([[syntax.Arithmetic(expression)]]), self._loop_body())
        name = literal(self.word()) or self.fail("an unusual loop variable")
        self._newlines()
        arguments: Word = [syntax.Parameter("@", quoted=True)]
        words = self._words() if self._accept("in") else [arguments]
        return syntax.For(name, words, self._loop_body())

    def _loop_body(self) -> Node:
        self._blanks()
        self.take(";")
        self._newlines()
        if self._accept("{"):
            return self._until("}")
        return self._until("done") if self._accept("do") else self.fail("no do")

    def _words(self) -> list[Word]:
        words = []
        self._blanks()
        while word := self.word():
            words.append(word)
            self._blanks()
        return words

    def _case(self) -> Node:
        self._blanks()
        case = syntax.Case(Test([self.word()]), [], falls_through=False)
        self._newlines()
        if not self._accept("in"):
            self.fail("no in")
        self._newlines()
        while not self._accept("esac"):
            self.take("(")
            case.tested.words += self._words()
            while self.take("|"):
                case.tested.words += self._words()
            if not self.take(")"):
                self.fail("an unusual case pattern")
            case.bodies.append(self._sequence())
            if (end := self.match(_CASE_END)) and end[0] != ";;":
                case.falls_through = True
            self._newlines()
        return case

    def _test(self) -> Node:
        words: list[Word] = []
        while True:
            if self.peek() == "#":
                self.fail("a # inside [[ ]]")
            self._newlines()
            if self._accept("]]"):
                return Test(words)
            if not self.match(_TEST_OPERATOR):
                words.append(self.word() or self.fail("no ]]"))

    def _simple(self) -> Node:
        command = syntax.Simple([], [], [], [])
        # Most words are plain, and taking those in one match makes parsing several times faster.
        if name := self.match(_PLAIN_NAME):
            self.step()
            command.words.append([Text(name[0], quoted=False)])
        while True:
            may_assign = not command.words or literal(command.words[0]) in syntax.DECLARERS
            if not may_assign and (plain := self.match(_PLAIN_WORDS)):
                words = plain[0].split()
                self.step(1 + len(words) // 8)
                command.words += ([Text(word, quoted=False)] for word in words)
            if self.match(_COMMAND_END):
                break
            if redirect := self._redirect():
                command.redirects.append(redirect)
            elif may_assign and (assignment := self._assignment()):
                (command.declared if command.words else command.assignments).append(assignment)
            elif word := self.word():
                command.words.append(word)
            else:
                break
        if not (command.words or command.assignments or command.redirects):
            self.fail(f"unexpected {self.peek() or 'end'!r}")
        # Only an escaped line break lets a keyword or an assignment get this far.
        first = command.words[0][0] if command.words else None
        bare = first.value if isinstance(first, Text) and not first.quoted and first.value != "time" else ""
        if _ASSIGNED.match(bare) or (_RESERVED.fullmatch(bare) and len(command.words[0]) == 1):
            self.fail(f"unexpected {bare[:20]!r}")
        return command

    def _assignment(self) -> Assignment | None:
        name = self.match(_ASSIGNED)
        if not name:
            return None
        index = self.enclosed("[", "]", quoted=True) if self.take("[") else None
        appends = (self.match(_EQUALS) or self.fail("an unusual subscript"))[0] == "+="
        if not self.take("("):
            return Assignment(name[1], [self.word()], False, appends, index)
        values: list[Word] = []
        self._newlines()
        while not self.take(")"):
            if self.take("["):
                values.append([syntax.Arithmetic(self.enclosed("[", "]", quoted=True))])
                self.match(_EQUALS)
            values.append(self.word() or self.fail("no closing )"))
            self._newlines()
        if self.word():
            self.fail("text joined to an array")
        return Assignment(name[1], values, True, appends, index)

    def _redirect(self) -> Redirect | None:
        self._blanks()
        found = self.match(_REDIRECT)
        if not found:
            return None
        self._blanks()
        start = self.at
        redirect = Redirect(found[1] or "", found[2], self.word() or self.fail(f"nothing after {found[2]}"))
        if redirect.operator in ("<<", "<<-"):
            pieces = [part for part in redirect.target if isinstance(part, Text)]
            if len(pieces) < len(redirect.target) or "$" in self.text[start : self.at]:
                self.fail("an unusual heredoc delimiter")
            delimiter = "".join(piece.value for piece in pieces)
            self._heredocs.append((redirect, delimiter, not any(piece.quoted for piece in pieces)))
            redirect.target = []
        return redirect
