"""A Griffe extension for the API reference. `labcapture.api` makes its `__all__` only when it runs."""

import ast

import griffe


class PublicNames(griffe.Extension):
    def on_module_members(self, *, node: ast.AST, mod: griffe.Module, **_: object) -> None:
        """Export the names that are imported for type checkers, functions first."""
        if mod.path == "labcapture.api":
            block = next(child for child in node.body if isinstance(child, ast.If))
            names = [alias.name for statement in block.body for alias in statement.names]
            mod.exports = sorted(names, key=lambda name: (not name.islower(), name.lower()))

    def on_attribute_instance(self, *, node: ast.AST, attr: griffe.Attribute, **_: object) -> None:
        """Show a setting's description as its text, and leave out what a constructor assigns to an attribute."""
        if isinstance(attr.value, griffe.ExprCall) and attr.value.canonical_path == "pydantic.Field":
            for argument in list(attr.value.arguments):
                if isinstance(argument, griffe.ExprKeyword) and argument.name == "description":
                    attr.docstring = griffe.Docstring(ast.literal_eval(str(argument.value)), parent=attr)
                    attr.value.arguments.remove(argument)
        elif "class-attribute" not in attr.labels:
            attr.value = None
