"""Rewrites a statement to compare owners by their exact text. A database may take "Acme " for "acme", or "07" for 7."""

from collections.abc import Collection

from sqlglot import exp

from yada.tools.sql.owners import Comparison, Owners, is_array
from yada.tools.sql.parsed import PARAMETER, Parsed, Span, parameter

AS_TEXT = {
    "sqlite": "CAST({} AS TEXT) COLLATE BINARY",
    "postgresql": 'CAST({} AS text) COLLATE "default"',
    "mysql": "CONVERT({} USING utf8mb4) COLLATE utf8mb4_0900_bin",
    "mariadb": "CONVERT({} USING utf8mb4) COLLATE utf8mb4_nopad_bin",
}
COPY = "__text"
"""Ends the name of a parameter's copy. PostgreSQL gives a parameter one type, so its "07" would already be 7."""

_AMOUNTS = (*exp.DataType.TEMPORAL_TYPES, *exp.DataType.REAL_TYPES, exp.DataType.Type.BOOLEAN)
_CONDITIONS = (exp.Where, exp.Having, exp.Join, exp.Merge, exp.Connector, exp.Paren)


def exact_sql(parsed: Parsed, owners: Owners, server: str, texts: Collection[str]) -> str:
    """`texts` are the parameters that hold text. The others hold a number or a flag."""
    sql, as_text = parsed.sql, AS_TEXT[server]
    edits = {match.span(): match[1] for match in PARAMETER.finditer(sql) if parsed.is_comment(match.start())}
    for node, operands, uses in sorted(_to_rewrite(owners, server, texts), key=lambda each: -each.node.depth):
        copies = {parsed.span(_with_casts(use)): as_text.format(f":{parameter(use)}{COPY}") for use in uses}
        textual = dict(copies)
        for operand in operands:
            form = as_text.replace("text)", "text[])") if is_array(operand) else as_text
            span = parsed.span(operand)
            textual[span] = copies.get(span) or form.format(_edited(sql, span, edits | copies))
        is_plain = isinstance(node.parent, _CONDITIONS) and not isinstance(node.expression, exp.Is | exp.Not)
        if is_plain and isinstance(node, exp.EQ | exp.NullSafeEQ | exp.In) and not node.args.get("negate"):
            # The comparison as written finds the rows by the index, and their text then decides.
            # COALESCE keeps a planner from counting the same filter twice.
            span = parsed.span(node)
            edits[span] = f"({_edited(sql, span, edits)} AND COALESCE({_edited(sql, span, edits | textual)}, NULL))"
        else:
            edits |= textual
    return _edited(sql, (0, len(sql)), edits)


def _to_rewrite(owners: Owners, server: str, texts: Collection[str]) -> list[Comparison]:
    """One for each node, although rows are compared by position."""
    found: dict[int, Comparison] = {}
    for node, operands, uses in owners.comparisons:
        is_text = not uses or any(parameter(use) in texts and not _is_cast_to_amount(use) for use in uses)
        # MySQL would read a text column as a number, and so take "7f3a" for 7. Given "7", it does not.
        if is_text or (server in ("mysql", "mariadb") and not any(map(_is_cast_to_amount, uses))):
            whole = found.setdefault(id(node), Comparison(node, [], []))
            whole.uses.extend(uses)
            whole.operands.extend(operands if is_text else [])
    return list(found.values())


def _with_casts(use: exp.Expr) -> exp.Expr:
    """They would lose its spelling."""
    return _with_casts(use.parent) if isinstance(use.parent, exp.Cast | exp.Paren) else use


def _is_cast_to_amount(use: exp.Column) -> bool:
    return (
        parameter(use).startswith("attribute_") and isinstance(cast := use.parent, exp.Cast) and cast.is_type(*_AMOUNTS)
    )


def _edited(sql: str, span: Span, edits: dict[Span, str]) -> str:
    """That part of the statement. Of edits that nest, the outer one already holds the inner."""
    (position, limit), pieces = span, list[str]()
    for start, end in sorted(edits, key=lambda each: (each[0], -each[1])):
        if position <= start and end <= limit:
            pieces += sql[position:start], edits[start, end]
            position = end
    return "".join([*pieces, sql[position:limit]])
