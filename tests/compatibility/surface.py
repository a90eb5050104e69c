"""The public Python names and the command line, one promise a line. `make baseline` saves them."""

import dataclasses
import importlib
import inspect
import pkgutil
import typing
from pathlib import Path

import click

import checkpointd
from checkpointd._cli import main

BASELINE = Path(__file__).with_name("surface.txt")

_PROTOCOLS = ("__enter__", "__exit__", "__aenter__", "__aexit__")


def lines():
    modules = [one.name for one in pkgutil.walk_packages(checkpointd.__path__, "checkpointd.") if "._" not in one.name]
    for module in map(importlib.import_module, ["checkpointd", *sorted(modules)]):
        for name in sorted(module.__all__):
            value = getattr(module, name)
            yield from (_class if inspect.isclass(value) else _function)(f"{module.__name__}.{name}", value)
    context = click.Context(main)
    for name in main.list_commands(context):
        yield from _command(f"$ checkpointd {name}", main.get_command(context, name))


def _class(name, cls):
    yield f"class {name}({', '.join(base.__name__ for base in cls.__bases__ if base is not object)})"
    attributes = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    ours = [base for base in reversed(cls.__mro__) if base.__module__.startswith("checkpointd.")]
    members = {key: member for base in ours for key, member in vars(base).items() if key not in attributes}
    is_error = issubclass(cls, Exception)
    if is_error or hasattr(cls, "close"):  # a client connects only at its first call
        attributes = vars(cls("text") if is_error else cls())
    if cls.__name__ in ("Client", "AsyncClient", "RemoteSaver", "Cleanup", "Opaque"):  # the rest are handed out
        yield from _function(name, cls.__init__)
    yield from (f"{name}.{key}" for key in sorted(attributes) if not key.startswith("_"))
    for key, member in sorted(members.items()):
        if key in _PROTOCOLS:
            yield f"{name}.{key}"
        elif not key.startswith("_"):
            yield from _function(f"{name}.{key}", member) if inspect.isfunction(member) else [f"{name}.{key}"]


def _function(name, function):
    """A keyword has a line of its own, so that a new one adds a line and changes none."""
    positional, keywords = [], []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            (options,) = typing.get_args(parameter.annotation)
            keywords += [f"{key}=..." for key in typing.get_type_hints(options)]
        elif parameter.name != "self":
            text = str(parameter.replace(annotation=parameter.empty)) + _choices(parameter.annotation)
            (keywords if parameter.kind is parameter.KEYWORD_ONLY else positional).append(text)
    yield f"{name}({', '.join(positional)}){' async' * inspect.iscoroutinefunction(function)}"
    yield from (f"{name}(*, {keyword})" for keyword in sorted(keywords))


def _choices(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        return f" of {'|'.join(map(str, typing.get_args(annotation)))}"
    return "".join(map(_choices, typing.get_args(annotation)))


def _command(name, command):
    arguments = [one for one in command.params if isinstance(one, click.Argument)]
    yield " ".join([name, *map(_argument, arguments)])
    yield from sorted(f"{name} {_option(one)}" for one in command.params if one not in arguments)
    for key, below in sorted(getattr(command, "commands", {}).items()):
        yield from _command(f"{name} {key}", below)


def _argument(argument):
    text = argument.name.upper() + "..." * (argument.nargs < 0) + (f"|${argument.envvar}" if argument.envvar else "")
    return text if argument.required else f"[{text}]"


def _option(option):
    default = option.to_info_dict()["default"]
    words = ["|".join(option.opts)]
    if not option.is_flag:
        words.append("|".join(getattr(option.type, "choices", ["VALUE"])) + "..." * option.multiple)
        words += ["required"] * option.required + [f"default={default!r}"] * (default is not None)
    return " ".join(words + [f"${option.envvar}"] * bool(option.envvar))


if __name__ == "__main__":
    BASELINE.write_text("".join(f"{line}\n" for line in lines()))
