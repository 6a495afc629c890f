import html
import os
from dataclasses import dataclass
from typing import TypedDict, Unpack

from plimsoll import _native
from plimsoll._errors import BadUsage, filled, in_keywords
from plimsoll._tasks import Engine

type Size = int | str  # bytes, or "6GiB", "6.5GB" or "80%"
type AnyPath = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """The command line's flags of the same names."""

    memory: Size | None
    machine_memory: Size
    context: int | None
    parallel: int
    chunk: int
    threads: int | None
    kv_type: str
    expert_cache: Size
    draft: int
    reserve: Size
    prefix_cache: Size
    cache_dir: AnyPath | None
    cache_dir_size: Size
    gpu: int | str | None
    gpu_memory: Size | None
    dense_attention: bool
    chat_template: AnyPath


_PARALLEL = 8
_SIZES = ("memory", "machine_memory", "expert_cache", "reserve", "prefix_cache", "cache_dir_size", "gpu_memory")


@dataclass(frozen=True, repr=False)
class Plan:
    """Every byte that Plimsoll will hold. Python's own are not among them."""

    name: str
    family: str
    refusal: str | None
    warnings: list[str]
    items: dict[str, int]
    gpu_items: dict[str, int]
    planned: int
    limit: int
    min_memory: int  # the least limit that would run
    dense_memory: int  # the least that holds the dense weights
    resident_memory: int  # the least that holds everything
    read_per_token: int
    context: int
    max_context: int

    @property
    def fits(self) -> bool:
        return self.refusal is None

    def _lines(self) -> tuple[str, list[tuple[str, str]], list[str]]:
        sizes = self.items | {
            "total": self.planned,
            "limit": self.limit,
            "least memory that would run": self.min_memory,
            "least that holds dense weights": self.dense_memory,
            "least that holds everything": self.resident_memory,
            "read from disk for a token": self.read_per_token,
        }
        sizes |= {f"GPU: {name}": size for name, size in self.gpu_items.items()}
        rows = [(name, str(_native.Bytes.parse(str(size)))) for name, size in sizes.items()]
        notes = [f"Refused: {self.refusal}"] * (not self.fits) + [f"Warning: {each}" for each in self.warnings]
        return f"{self.name} ({self.family}), context {self.context}", rows, notes

    def __repr__(self) -> str:
        title, rows, notes = self._lines()
        return "\n".join([title, "", *(f"  {name:<34}{size:>12}" for name, size in rows), *notes])

    def _repr_html_(self) -> str:
        title, rows, notes = self._lines()
        cells = "".join(f"<tr><td>{html.escape(name)}</td><td>{size}</td></tr>" for name, size in rows)
        below = "".join(f"<p>{html.escape(note)}</p>" for note in notes)
        return f"<table><caption>{html.escape(title)}</caption>{cells}</table>{below}"


def plan_of(planned: _native.Planned) -> Plan:
    plan = planned.plan
    return Plan(
        name=planned.name,
        family=planned.family,
        refusal=in_keywords(plan.refusal.message) if plan.refusal else None,
        warnings=[in_keywords(warning) for warning in plan.warnings],
        items={item.name: item.bytes.count for item in plan.items},
        gpu_items={item.name: item.bytes.count for item in plan.gpu_items},
        planned=plan.planned.count,
        limit=plan.limit.count,
        min_memory=plan.min_memory.count,
        dense_memory=plan.dense_memory.count,
        resident_memory=plan.resident_memory.count,
        read_per_token=planned.read_per_token.count,
        context=plan.options.context or 0,
        max_context=plan.max_context,
    )


def check_keywords(given: object, known: type) -> None:
    assert isinstance(given, dict)
    for name in given.keys() - known.__annotations__.keys():
        raise TypeError(f"there is no keyword {name!r}; there are {', '.join(known.__annotations__)}")


def path_text(path: AnyPath) -> str:
    return os.path.expanduser(os.fspath(path))


def _kv_types(text: object) -> _native.KvTypes:
    keys, _, values = str(text).upper().partition(",")
    try:
        return filled(_native.KvTypes(), keys=_native.KvType[keys], values=_native.KvType[values or keys])
    except KeyError:
        raise BadUsage(f"kv_type is {text!r}, and must be f16, f32 or q8_0") from None


def make_plan(engine: Engine, model: AnyPath, options: Options) -> _native.Planned:
    check_keywords(options, Options)
    given: dict[str, object] = {"parallel": _PARALLEL} | {k: v for k, v in options.items() if v is not None}
    for name, value in given.items():
        try:
            given[name] = _native.Bytes.parse(str(value)) if name in _SIZES else value
        except ValueError as error:
            raise BadUsage(f"{name}: {error}") from None
        if name == "gpu":
            given[name] = str(value)
        if name in ("cache_dir", "chat_template") and isinstance(value, str | os.PathLike):
            given[name] = path_text(value)
    opening = filled(_native.OpenOptions(), chat_template=given.pop("chat_template", None))
    native = filled(_native.Options(), kv_types=_kv_types(given.pop("kv_type", "f16")))
    planned: _native.Planned = engine.finish(engine.worker.plan(path_text(model), opening, filled(native, **given)))
    engine.plan = planned.plan
    return planned


def plan(model: AnyPath, **options: Unpack[Options]) -> Plan:
    """What `load` would take, from the model's headers alone. It downloads no weights, and does not raise for a model
    that does not fit."""
    engine = Engine()
    try:
        return plan_of(make_plan(engine, model, options))
    finally:
        engine.close()
