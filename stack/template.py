"""The annotated dropless.toml, made from the settings model."""

import textwrap
from collections.abc import Mapping

import tomli_w

from core.settings.model import SECTIONS

HEADER = """\
# A line that begins with "# key =" shows a default. After a change, run: dropless restart --all
# Passwords are in secrets.toml. A variable such as DROPLESS_WRITER_BATCH_SIZE overrides both files.
"""


def is_password(key: str) -> bool:
    return key.endswith("password")


def annotated_settings(values: Mapping[str, object]) -> str:
    """`values` has keys such as "writer.processes". Every other setting appears as a comment."""
    lines = [HEADER]
    for section, model in SECTIONS.items():
        lines.append(f"[{section}]")
        for name, field in model.model_fields.items():
            key = f"{section}.{name}"
            if is_password(key):
                continue
            lines += textwrap.wrap(
                field.description or "", 100, initial_indent="## ", subsequent_indent="## "
            )
            if key in values:
                lines.append(assignment(name, values[key]))
            else:
                default = field.get_default(call_default_factory=True)
                lines.append("# " + (f"{name} =" if default is None else assignment(name, default)))
        lines.append("")
    return "\n".join(lines)


def assignment(name: str, value: object) -> str:
    if isinstance(value, tuple | list):
        items = (assignment("_", item).removeprefix("_ = ") for item in value)
        return f"{name} = [{', '.join(items)}]"
    return tomli_w.dumps({name: value}).strip()
