"""The flags that stand for `Options`, shared by every command that optimizes."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from eqsat.errors import InputError
from eqsat.paths import guarded


def names(texts: list[str]) -> list[str]:
    """From a flag that may be repeated, and may hold several names with commas between."""
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]


def pairs(convert: Callable[[str], Any]) -> Callable[[list[str]], dict[str, Any]]:
    def parse(texts: list[str]) -> dict[str, Any]:
        split = [text.partition("=") for text in texts]
        if not all(equals for _, equals, _ in split):
            raise ValueError("it takes NAME=VALUE")
        return {name.strip(): convert(value.strip()) for name, _, value in split}

    return parse


def shape(text: str) -> list[int | None]:
    sizes = names([text.strip("[]()")])
    return [None if size in ("?", "-1", "None") else int(size) for size in sizes]


@dataclass(frozen=True)
class Flag:
    option: str
    spelling: str
    kind: Any
    help: str
    metavar: str | None = None
    parse: Callable[[Any], Any] = lambda value: value


def _names(option: str, spelling: str, help: str) -> Flag:
    return Flag(option, spelling, list[str], help, "A,B", names)


# fmt: off
FLAGS = (
    _names("outputs", "--outputs", "Nodes or tensors to keep. By default, those that nothing reads."),
    _names("inputs", "--inputs", "Tensors that will be fed, besides the placeholders."),
    _names("protected", "--protect", "Nodes to leave as they are."),
    Flag("level", "--level", int, "0, 1: same bits. 2 (default): may round differently. 3: fast math.", "0..3"),
    Flag("example_inputs", "--example-inputs", list[Path], "Requests, for costs and verification: a file or folder of Serving's JSON, TFRecords, logs or .npz. By default, the model's warm-up file.", "PATH"),
    Flag("batch_size", "--batch-size", int, "The typical batch size: that of made-up inputs, and of TFRecords.", "N"),
    Flag("verify", "--verify/--no-verify", bool, "Run and compare both models (the default)."),
    Flag("strict", "--strict", bool, "Refuse an unverified result, and stop at a rule that fails."),
    Flag("allow_outside", "--allow-outside", bool, "Let verification run ops that touch files or call Python."),
    Flag("force", "--force", bool, "Replace an existing SavedModel."),
    Flag("config", "--config", Path, "A file with settings; flags win over it.", "FILE.json"),
    Flag("rules", "--rules", list[Path], "A file with rules of your own.", "FILE.py"),
    _names("enable", "--enable", "Rules or rule sets to add to the level's."),
    _names("disable", "--disable", "Rules or rule sets to leave out."),
    _names("only", "--only", "Use no other rules or rule sets."),
    Flag("priorities", "--priority", list[str], "Reschedule a rule or set; lower runs first.", "RULE=N", pairs(int)),
    Flag("fold_limit", "--fold-limit", int, "How much folded constants may add to the file (0).", "BYTES"),
    Flag("target", "--target", str, "portable (default), cpu to allow TensorFlow's internal ops, or tflite, xla, onnx or openvino for what is converted or compiled next.", "NAME"),
    _names("forbid_ops", "--forbid-ops", "Ops to keep out of the result where another form exists."),
    Flag("objective", "--objective", str, "What to minimize: latency (default), nodes or size.", "NAME"),
    Flag("op_costs", "--op-cost", list[str], "Set the cost of an op, in microseconds.", "OP=COST", pairs(float)),
    Flag("onednn", "--onednn/--no-onednn", bool, "Whether the model will run with oneDNN. By default, as TensorFlow does here."),
    Flag("tune", "--tune", bool, "Measure costs on this machine, and time the result. With --target xla, also try compiling it."),
    Flag("tune_budget", "--tune-budget", float, "How long tuning may take (120).", "SECONDS"),
    Flag("profile", "--profile", Path, "Measured costs: extended with --tune, and otherwise only read.", "FILE.json"),
    Flag("threads", "--threads", int, "The threads that the model will run on (1).", "N"),
    Flag("precision", "--precision", str, "int8, bfloat16 or auto: lower the layers that gain, within an error budget.", "NAME"),
    Flag("calibration", "--calibration", list[Path], "The requests for --precision. By default, the example inputs.", "PATH"),
    Flag("max_error", "--max-error", float, "The budget: the worst output's RMS difference over its RMS (0.05).", "ERROR"),
    Flag("metric", "--metric", str, "The error instead: top1, kl, cosine, recall@K, or a Python file that defines metric(expected, actual).", "NAME"),
    _names("cpu_features", "--cpu-features", "Those of the serving CPU, such as avx2 or avx512_vnni, if it is not this one. Costs follow them, and speed is not measured."),
    Flag("node_limit", "--node-limit", int, "Stop saturating at so many e-nodes.", "N"),
    Flag("round_limit", "--round-limit", int, "The most rounds for each priority (500).", "N"),
    Flag("time_limit", "--time-limit", float, "Take the best graph so far after this time.", "SECONDS"),
    Flag("debug", "--debug", Path, "Write the best graph after each priority there.", "DIR"),
    Flag("log_file", "--log-file", Path, "Append the log to this file.", "FILE"),
    _names("signatures", "--signature", "The signatures of a SavedModel to keep (all)."),
    _names("tags", "--tags", "Keep only the MetaGraph with these tags."),
    Flag("freeze", "--freeze/--no-freeze", bool, "Make constants of variables that are only read (the default)."),
    Flag("weights", "--weights", str, "Where a SavedModel keeps its weights: auto (default), variables for the least memory, or constants.", "NAME"),
    Flag("checkpoint", "--checkpoint", Path, "Freeze a graph's variables from this checkpoint.", "PREFIX"),
    Flag("pin", "--pin", list[str], "Make an input a constant.", "NAME=VALUE", pairs(str)),
    Flag("input_shapes", "--input-shape", list[str], "Specialize to a shape, such as x=1,?,3.", "NAME=DIMS", pairs(shape)),
    Flag("op_libraries", "--load-op-library", list[Path], "Register custom ops.", "FILE.so"),
    Flag("custom_layers", "--custom-layers", list[str], "A Python file or a module that defines a Keras file's custom layers.", "MODULE"),
    _names("inline", "--inline", "Calls to inline too: noinline, api_implements, multi_device, xla, marked."),
    Flag("inline_device", "--inline-device", str, "An inlined body's device: caller (default) or body.", "NAME"),
)
# fmt: on


def with_settings(*, without: tuple[str, ...] = ()) -> Callable[[Callable[..., None]], Any]:
    """Give a command these flags. Its `settings` parameter gets those that were used."""
    flags = [flag for flag in FLAGS if flag.option not in without]

    def decorate(command: Callable[..., None]) -> Any:
        @functools.wraps(command)
        @guarded()
        def run(**arguments: Any) -> None:
            from eqsat.config import Config, read_config  # --help need not wait for pydantic.

            given = {flag: arguments.pop(flag.option) for flag in flags}
            settings = {f.option: _parsed(f, v) for f, v in given.items() if v not in (None, [])}
            stored = read_config(settings.pop("config")) if "config" in settings else Config()
            config = stored.merged(Config.of(settings))
            for name, path in (("model", config.source), ("output", config.target)):
                if arguments.get(name, True) is None:
                    arguments[name] = path
            command(**arguments, settings=config.settings)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]
        parameters = [*own, *map(_parameter, flags)]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _parameter(flag: Flag) -> inspect.Parameter:
    option = typer.Option(flag.spelling, help=flag.help, metavar=flag.metavar, show_default=False)
    annotation = Annotated[flag.kind | None, option]  # type: ignore[name-defined]
    return inspect.Parameter(
        flag.option, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _parsed(flag: Flag, value: Any) -> Any:
    try:
        return flag.parse(value)
    except ValueError as error:
        raise InputError(f"{flag.spelling} {' '.join(value)}: {error}") from None
