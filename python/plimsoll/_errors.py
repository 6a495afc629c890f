import os
import re
import warnings

from plimsoll import _native


class PlimsollError(Exception):
    """The disk, the network or the system let it down, unless a subclass says more."""


class BadUsage(PlimsollError, ValueError):
    """An argument makes no sense."""


class BadModel(PlimsollError):
    """The model is unreadable or unsupported."""


class DoesNotFit(PlimsollError, MemoryError):
    """There is too little memory or context. Sizes are in bytes."""

    limit: int | None = None
    min_memory: int | None = None
    context: int | None = None
    max_context: int | None = None  # within the limit
    prompt_tokens: int | None = None


class PlimsollWarning(UserWarning):
    """Trouble that fails nothing."""


_SETTING = re.compile(r"\b(?:Options|OpenOptions|Request|ReasonSettings|Vocabulary)::(\w+)(?: (\d+)(MiB)?\b)?")
_RENAMED = {"kv_types": "kv_type", "raw_prompt": "complete()"}
_KINDS = {
    _native.ErrorKind.BAD_USAGE: BadUsage,
    _native.ErrorKind.BAD_MODEL: BadModel,
    _native.ErrorKind.DOES_NOT_FIT: DoesNotFit,
}


def in_keywords(message: str) -> str:
    def keyword(found: re.Match[str]) -> str:
        name, number, unit = found.groups()
        return _RENAMED.get(name, name) + (f'="{number}{unit}"' if unit else f"={number}" if number else "")

    return _SETTING.sub(keyword, message)


def exception_for(error: _native.Error, plan: _native.Plan | None, prompt_tokens: int = 0) -> PlimsollError:
    made = _KINDS.get(error.kind, PlimsollError)(in_keywords(error.message))
    if isinstance(made, DoesNotFit) and plan:
        made.limit, made.min_memory = plan.limit.count, plan.min_memory.count
        made.context, made.max_context = plan.options.context, plan.max_context
        made.prompt_tokens = prompt_tokens or None
    return made


def warn(message: str) -> None:
    warnings.warn(in_keywords(message), PlimsollWarning, stacklevel=2, skip_file_prefixes=(os.path.dirname(__file__),))


def filled[Struct](struct: Struct, **members: object) -> Struct:
    """Sets those that are not None."""
    for name, value in members.items():
        try:
            if value is not None:
                setattr(struct, name, value)
        except TypeError:
            raise BadUsage(f"{name} cannot be {value!r:.80}") from None
    return struct
