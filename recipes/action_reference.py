"""Print docs/actions.md from the plugin's registration."""

import re

from qiime2.sdk import PluginManager


def _format_default(prefix: str, spec: object) -> str:
    if not spec.has_default():
        return "" if prefix == "o" else "required"
    return "" if spec.default is None else f"`{spec.default}`"


def _format_row(prefix: str, name: str, spec: object) -> str:
    """Format the table row of an input, parameter or output, whose `prefix` is "i", "p" or "o"."""
    type_name = str(spec.qiime_type).replace("|", r"\|").replace(" % Choices", "")
    type_name = re.sub(r" % Range\((\d+), (\d+), inclusive_end=True\)", r" \1..\2", type_name)
    name = name.replace("_", "-")
    option = f"`--m-{name}-file`" if "Metadata" in type_name else f"`--{prefix}-{name}`"
    if "MetadataColumn" in type_name:
        option += f", `--m-{name}-column`"
    description = spec.description if spec.has_description() else "The report."
    return f"| {option} | `{type_name}` | {_format_default(prefix, spec)} | {description} |"


def render_action_reference() -> str:
    """Return the Markdown reference of the public actions."""
    introduction = "Made from the registration by `make docs`. Each action's `--help` also has a usage example."
    lines = ["# Actions", "", introduction]
    for action_id, action in PluginManager().plugins["keystone-mst"].actions.items():
        if action_id.startswith("_"):
            continue
        lines += ["", f"## {action_id.replace('_', '-')}", "", f"{action.name}. {action.description}", ""]
        lines += ["| Option | Type | Default | Meaning |", "|---|---|---|---|"]
        signature = action.signature
        for prefix, specs in (("i", signature.inputs), ("p", signature.parameters), ("o", signature.outputs)):
            lines += [_format_row(prefix, name, spec) for name, spec in specs.items()]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(render_action_reference(), end="")
