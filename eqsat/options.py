"""Every setting of an optimization, as one object."""

import re
import reprlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Integral
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field, PlainValidator, TypeAdapter, ValidationError
from pydantic.types import StrictBool, StrictFloat, StrictInt, StrictStr

from eqsat.errors import InputError, suggestion
from eqsat.given import requests_given

CHOICES: dict[str, tuple[Any, ...]] = {
    "level": (0, 1, 2, 3),
    "target": ("portable", "cpu", "tflite", "xla", "onnx", "openvino"),
    "objective": ("latency", "nodes", "size"),
    "weights": ("auto", "variables", "constants"),
    "precision": ("float32", "int8", "bfloat16", "auto"),
    "cpu_features": (
        *("avx2", "avx512f", "avx_vnni", "avx512_vnni", "amx_int8"),
        *("avx512_bf16", "amx_bf16"),
    ),
    "inline": ("noinline", "api_implements", "multi_device", "xla", "marked"),
    "inline_device": ("caller", "body"),
}

MUST_BE = {
    "string_type": "text",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
    "dict_type": "a mapping from names",
    "callable_type": "a function",
    "greater_than_equal": "at least {ge:g}",
}
"""By the type of pydantic's error."""


def is_file_name(module: object) -> bool:
    if isinstance(module, str):
        return module.endswith(".py") or not all(map(str.isidentifier, module.split(".")))
    return isinstance(module, PathLike)


def _file_or(what: str, types: Any) -> Any:
    def checked(given: Any, setting: Any) -> Any:
        if not isinstance(given, str | PathLike | types):
            raise InputError(f"{setting.field_name} must be {what}, not {reprlib.repr(given)}")
        is_file = is_file_name(given) if types is ModuleType else isinstance(given, str | PathLike)
        return Path(given) if is_file else given

    return PlainValidator(checked)


def is_metric_name(given: object) -> bool:
    """Any other text names a file."""
    return isinstance(given, str) and bool(
        re.fullmatch(r"top1|kl|cosine|recall@[1-9]\d{0,8}", given)
    )


def _metric(given: Any) -> Any:
    if callable(given):
        return given
    if not isinstance(given, str | PathLike):
        raise InputError(
            f"metric must be a name, a function or a Python file, not {reprlib.repr(given)}"
        )
    return given if is_metric_name(given) else Path(given)


def _listed(given: Any, setting: Any) -> list[Any]:
    # A mapping of layers is as Keras's custom_objects, whose keys are no modules.
    single = (str, Mapping) if setting.field_name == "custom_layers" else str
    return list(given) if isinstance(given, Iterable) and not isinstance(given, single) else [given]


def _whole(given: Any) -> Any:
    """numpy's integers will do, but no bool."""
    return int(given) if isinstance(given, Integral) and not isinstance(given, bool) else given


T = TypeVar("T")
Many = Annotated[tuple[T, ...], BeforeValidator(_listed)]
Whole = Annotated[StrictInt, BeforeValidator(_whole)]
Count = Annotated[Whole, Field(ge=0)]
Size = Annotated[Whole, Field(ge=1)]
Amount = Annotated[StrictFloat, Field(ge=0)]

File = Annotated[Path, _file_or("a path", PathLike)]
Module = Annotated[Path | str | ModuleType, _file_or("a Python file or a module", ModuleType)]
"""A Python file, the name of a module to import, or the module."""

Requests = Annotated[tuple[Any, ...], PlainValidator(requests_given)]
"""Paths, and what is in memory. `running.requests.with_requests` reads them into `Request`s."""

Metric = Annotated[str | Path | Callable[..., float], PlainValidator(_metric)]
"""A name, a Python file that defines `metric`, or the function."""


@dataclass(frozen=True)
class Options:
    """The keywords of `optimize`. docs/optimizing.md says what each does."""

    inputs: Many[StrictStr] = ()
    outputs: Many[StrictStr] = ()
    protected: Many[StrictStr] = ()
    level: Whole = 2
    batch_size: Size | None = None
    example_inputs: Requests = ()
    verify: StrictBool = True
    strict: StrictBool = False
    allow_outside: StrictBool = False
    force: StrictBool = False

    rules: Many[Any] = ()
    enable: Many[StrictStr] = ()
    disable: Many[StrictStr] = ()
    only: Many[StrictStr] = ()
    cleanup: Many[StrictStr] = ()
    priorities: Mapping[str, Whole] = field(default_factory=dict)
    can_merge: Callable[[Any], bool] | None = None
    can_fold: Callable[[Any], bool] | None = None
    fold_limit: Count = 0
    target: StrictStr = "portable"
    forbid_ops: Many[StrictStr] = ()

    objective: StrictStr = "latency"
    op_costs: Mapping[str, StrictFloat] = field(default_factory=dict)
    cost_function: Callable[[Any], float | None] | None = None
    onednn: StrictBool | None = None
    tune: StrictBool = False
    tune_budget: Amount = 120.0
    profile: File | None = None
    threads: Size = 1

    precision: StrictStr | None = None
    calibration: Requests = ()
    max_error: Amount | None = None
    metric: Metric | None = None
    cpu_features: Many[StrictStr] = ()

    node_limit: Count | None = None
    round_limit: Count = 500
    time_limit: Amount | None = None
    debug: File | None = None
    log_file: File | None = None

    signatures: Many[StrictStr] = ()
    tags: Many[StrictStr] = ()
    freeze: StrictBool = True
    checkpoint: File | None = None
    pin: Mapping[str, Any] = field(default_factory=dict)
    input_shapes: Mapping[str, Any] = field(default_factory=dict)
    op_libraries: Many[File] = ()
    inline: Many[StrictStr] = ()
    inline_device: StrictStr = "caller"
    custom_layers: Many[Module] = ()
    weights: StrictStr = "auto"

    @classmethod
    def of(cls, **settings: Any) -> "Options":
        """From a user's keywords, in which None means the default and one name a list of one."""
        known = [option.name for option in fields(cls)]
        for name in settings.keys() - known:
            raise InputError(f"there is no setting {name!r}{suggestion(name, known)}")
        given = {name: value for name, value in settings.items() if value is not None}
        try:
            options = _VALIDATOR.validate_python(given)
        except ValidationError as error:
            raise _refusal(error.errors()[0]) from None
        for name in (name for name in CHOICES if name in given):
            values = getattr(options, name)
            for value in values if isinstance(values, tuple) else [values]:
                if value not in CHOICES[name]:
                    choices = ", ".join(map(str, CHOICES[name]))
                    raise InputError(f"{name} must be one of {choices}: {value!r}")
        return options

    @property
    def lowers_precision(self) -> bool:
        return self.precision not in (None, "float32")

    @property
    def packs_filters(self) -> bool:
        return self.target == "cpu" and self.level >= 2 and not self.lowers_precision

    def without_code(self) -> "Options":
        """For what runs the models later, and may be pickled in the meantime."""
        plain = replace(self, can_merge=None, can_fold=None, cost_function=None, metric=None)
        return replace(plain, rules=(), custom_layers=(), calibration=())


_VALIDATOR = TypeAdapter(Options)


def _refusal(fault: Mapping[str, Any]) -> InputError:
    (name, *within), details, given = fault["loc"], fault.get("ctx", {}), fault["input"]
    if fault["type"] not in MUST_BE:  # A user's iterable may have raised it.
        return InputError(f"{name}: {fault['msg']}")
    what = MUST_BE[fault["type"]].format(**details)
    if any(isinstance(key, str) for key in within):
        return InputError(f"{name}: {within[0]!r} must be {what}: {given!r}")
    return InputError(f"{name} must be {what}, not {reprlib.repr(given)}")
