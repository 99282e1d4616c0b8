"""The rules for a chapter's cells: the shown ones suffice, and a claim reads its table."""

import ast
import symtable
from collections.abc import Iterator

from nbformat import NotebookNode

from . import pairs

LONGEST, LONGEST_SHOWN = 30, 20  # lines that are not blank


def _globals_read(scope: symtable.SymbolTable) -> set[str]:
    names = {s.get_name() for s in scope.get_symbols() if s.is_referenced() and s.is_global()}
    return names.union(*map(_globals_read, scope.get_children()))


def _names(statement: ast.stmt) -> tuple[set[str], set[str]]:
    """The notebook's variables that a statement takes from earlier ones, and those that it sets."""
    scope = symtable.symtable(ast.unparse(statement), "cell", "exec")
    written = {s.get_name() for s in scope.get_symbols() if s.is_assigned() or s.is_imported()}
    read = _globals_read(scope)
    if hasattr(statement, "body"):  # a loop, a function and the like read what they set
        return read - written, written
    return read | written if isinstance(statement, ast.AugAssign) else read, written


def _calls(node: ast.AST, *functions: str) -> list[ast.Call]:
    calls = (each for each in ast.walk(node) if isinstance(each, ast.Call))
    return [call for call in calls if ast.unparse(call.func) in functions]


def _variables(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _assigned_a_table(statement: ast.stmt) -> set[str]:
    """The variables that keep what `table` returns: `x` in `x = table()` or `x[k] = table()`."""
    names: set[str] = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.Assign) and _calls(node.value, "table"):
            for target in node.targets:
                names |= _variables(target.value if isinstance(target, ast.Subscript) else target)
    return names


def _evidence(statement: ast.stmt) -> Iterator[ast.expr]:
    """The condition of each `claim`, and the text of each `say` that has computed numbers."""
    for call in _calls(statement, "claim", "say"):
        first = [*call.args, *(keyword.value for keyword in call.keywords)][0]
        computed = any(isinstance(node, ast.FormattedValue) for node in ast.walk(first))
        if computed or ast.unparse(call.func) == "claim":
            yield first


def claim_faults(notebook: NotebookNode) -> Iterator[str]:
    """Claims directly under a table that do not depend on the frame that `table` returned.

    A Markdown cell or a figure begins another subject.
    """
    under_table = False
    from_table: set[str] = set()
    for cell in notebook.cells:
        if cell.cell_type != "code":
            under_table = False
            continue
        for statement in ast.parse(cell.source).body:
            read, written = _names(statement)
            if _calls(statement, "table"):
                under_table, from_table = True, _assigned_a_table(statement)
            elif _calls(statement, "figure"):
                under_table = False
            elif read & from_table:
                from_table |= written
            else:
                from_table -= written
            for evidence in _evidence(statement):
                if under_table and not _variables(evidence) & from_table:
                    yield (
                        f"`{ast.unparse(evidence)[:60]}` does not read the table above it: "
                        "use the frame that `table` returns"
                    )


def faults(notebook: NotebookNode) -> Iterator[str]:
    """Cells that are too long, and names that a shown cell takes from a hidden one."""
    from_hidden: set[str] = set()
    for cell in pairs.code_cells(notebook):
        hidden = bool(pairs.FOLDED.keys() & cell.metadata.get("tags", []))
        lines = [line for line in cell.source.splitlines() if line.strip()]
        limit = LONGEST if hidden else LONGEST_SHOWN
        if len(lines) > limit:
            yield f"the cell that starts `{lines[0]}` has {len(lines)} lines; the limit is {limit}"
        for statement in ast.parse(cell.source).body:
            read, written = _names(statement)
            if hidden:
                from_hidden |= written
                continue
            for name in sorted(read & from_hidden):
                yield f"the cell that starts `{lines[0]}` takes `{name}` from a hidden cell"
            from_hidden -= read | written
