"""A declared statement as a tree that knows its place in the text. SQL that sqlglot wrote might differ."""

import re
from contextlib import suppress
from itertools import pairwise, product

from sqlglot import Dialect, exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers
from sqlglot.tokenizer_core import Token, TokenType

from yada.core.errors import ConfigError
from yada.tools.sql.settings import is_from_identity

PARAMETER = re.compile(r"(?<![:\w\\]):(\w+)(?![:\w])")  # as SQLAlchemy finds them, even in quotes and comments
_MARK = "\N{GREEK CAPITAL LETTER OMEGA}"  # for the colon: a name has a position, and a placeholder has none
# sqlglot reads neither REPLACE nor most of these words.
_VERB = re.compile(
    r"\b(?:(INSERT|UPDATE|DELETE)|REPLACE(?=\s+[\w`\"]))\b"
    r"(?:\s+(?:LOW_PRIORITY|HIGH_PRIORITY|DELAYED|QUICK|IGNORE|OR\s+(?:ROLLBACK|ABORT|FAIL|IGNORE|REPLACE))\b)*",
    re.IGNORECASE,
)
_UPSERT = re.compile(r"\b(REPLACE(?!\s*\()|IGNORE|DUPLICATE\s+KEY|ON\s+CONFLICT)\b", re.IGNORECASE)
_REACH = sorted(product(range(8), range(16)), key=sum)  # tokens that an expression may have beyond its outermost names

Span = tuple[int, int]


class Parsed:
    def __init__(self, sql: str, dialect: str) -> None:
        self.sql, self._dialect = sql, Dialect.get_or_raise(dialect)
        self.is_sqlite, self.is_upsert = dialect == "sqlite", bool(_UPSERT.search(sql))
        plain = _VERB.sub(lambda verb: (verb[1] or "INSERT").ljust(len(verb[0])), sql)
        try:
            self.tree = self._read(PARAMETER.sub(rf"{_MARK}\1", plain))
        except ConfigError:  # some places, such as AGAINST, take a placeholder but no name
            self.tree = self._read(
                PARAMETER.sub(lambda each: _MARK + each[1] if is_from_identity(each[1]) else each[0], plain)
            )
        self.uses = [column for column in self.tree.find_all(exp.Column) if is_from_identity(parameter(column))]

    def is_comment(self, offset: int) -> bool:
        return not any(token.start <= offset <= token.end for token in self._tokens)

    def span(self, node: exp.Expr) -> Span:
        """Only names and literals have a position, so this widens theirs until the text parses as the node."""
        starts = {each.meta.get("start") for each in node.walk()}
        inside = [index for index, token in enumerate(self._tokens) if token.start in starts]
        for before, after in _REACH if inside and not node.is_star else ():
            first = max(inside[0] - before, 1)
            tokens = self._tokens[first : inside[-1] + after + 1]
            kinds = [token.token_type for token in tokens]
            # The parser forgives a missing bracket or ARRAY.
            is_whole = kinds.count(TokenType.L_PAREN) == kinds.count(TokenType.R_PAREN)
            if is_whole and self._tokens[first - 1].token_type is not TokenType.ARRAY:
                with suppress(SqlglotError):
                    [found] = self._dialect.parser().parse([Token(TokenType.SELECT, "SELECT"), *tokens], self._plain)
                    if found and found.expressions == [node]:
                        return tokens[0].start, tokens[-1].end + 1
        raise ConfigError(f"cannot compare the identity exactly with {self.show(node)}. Name a column there.")

    def names(self, table: exp.Table) -> tuple[str | None, str]:
        """Its schema and name, as the database spells them."""
        table = normalize_identifiers(table.copy(), self._dialect)
        return table.db or None, table.name

    def show(self, node: exp.Expr) -> str:
        return f"`{node.sql(self._dialect, comments=False).replace(_MARK, ':'):.80}`"

    def _read(self, plain: str) -> exp.Expr:
        self._plain, self._tokens = plain, self._dialect.tokenize(plain)
        for before, token in pairwise(self._tokens):
            if before.token_type is TokenType.DOT and token.token_type is TokenType.MOD:
                token.token_type = TokenType.VAR  # a column, which sqlglot takes for the operator
        try:
            return self._dialect.parser().parse(self._tokens, plain)[0] or exp.Null()
        except SqlglotError as error:
            detail: dict[str, str] = next(iter(getattr(error, "errors", ())), {})
            near = detail.get("highlight", "").replace(_MARK, ":")
            raise ConfigError(
                f"has SQL that Yada cannot read near {near!r}. Write it more plainly, or use a view."
            ) from error


def parameter(node: exp.Expr) -> str:
    """Its name, if the node is a parameter. Otherwise empty."""
    if isinstance(node, exp.Placeholder):
        return node.name
    return node.name[1:] if isinstance(node, exp.Column) and node.name.startswith(_MARK) else ""


def rows_of(node: exp.Expr) -> list[list[exp.Expr]]:
    """The values that a query or VALUES lists. Anything else is one row."""
    if isinstance(node, exp.Values | exp.SetOperation | exp.Subquery):
        parts = node.expressions or filter(None, [node.this, node.expression])
        return [row for part in parts for row in rows_of(part)]
    return [[each.unalias() for each in node.expressions] if isinstance(node, exp.Select | exp.Tuple) else [node]]


def columns(node: exp.Expr) -> list[exp.Column]:
    return [column for column in node.find_all(exp.Column) if not parameter(column)]
