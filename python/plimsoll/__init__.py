"""Runs language models inside a memory limit that it never crosses."""

from plimsoll import _native
from plimsoll._errors import BadModel, BadUsage, DoesNotFit, PlimsollError, PlimsollWarning
from plimsoll._llm import LLM, load
from plimsoll._plan import Plan, plan
from plimsoll._replies import Reasoning, Reply, Stream, Trace
from plimsoll._sequence import Sequence

__version__: str = _native.version
__all__ = [
    "LLM",
    "BadModel",
    "BadUsage",
    "DoesNotFit",
    "Plan",
    "PlimsollError",
    "PlimsollWarning",
    "Reasoning",
    "Reply",
    "Sequence",
    "Stream",
    "Trace",
    "load",
    "plan",
]
