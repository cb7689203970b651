"""Mappings for well-known device families, which need no file."""

from importlib.resources import files


def builtin_names() -> list[str]:
    names = (entry.name for entry in files(__name__).iterdir())
    return sorted(name.removesuffix(".toml") for name in names if name.endswith(".toml"))


def builtin_source(name: str) -> str | None:
    if name.lower() not in builtin_names():
        return None
    return (files(__name__) / f"{name.lower()}.toml").read_text(encoding="utf-8")
