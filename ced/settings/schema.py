"""Every setting, with its range and default.

A run's identity leaves out the settings that stand at these defaults, so a new setting changes no stored
run. For the same reason a default here must never change: change a preset instead.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter


def _read_fraction(value: Any) -> Any:
    if isinstance(value, str) and "/" in value:
        with suppress(ValueError, ArithmeticError):
            return float(Fraction(value.replace(" ", "")))
    return value


def _read_layer(value: Any) -> int | str:
    if not (isinstance(value, str) and "/" in value):
        return TypeAdapter(int).validate_python(value)
    share = _read_fraction(value)
    if isinstance(share, str) or not 0 <= share <= 1:
        raise ValueError("a share of the depth lies between 0 and 1")
    return value.replace(" ", "")


Number = Annotated[float, BeforeValidator(_read_fraction)]
Count = Annotated[int, Field(ge=1)]
Name = Annotated[str, Field(min_length=1)]
# A number, or a share of the depth such as "1/3". Planning a run turns each into a number.
Layer = Annotated[Any, BeforeValidator(_read_layer)]
Layers = Annotated[tuple[Layer, ...], BeforeValidator(lambda v: [v] if isinstance(v, str | int) else v)]
Precision = Literal["auto", "float32", "bfloat16"]
Option = bool | int | float | str


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Data(Section):
    path: Path | None = Field(None, description="a folder of splits or one file; null for the demo corpus")
    candidates: Literal["auto", "content_words", "all_words"] = Field(
        "auto", description="auto (listed negatives, or else content words), content_words or all_words"
    )


class Tasks(Section):
    groups: (
        Literal["maven", "ace05"] | Count | tuple[Annotated[tuple[Name, ...], Field(min_length=1)], ...]
    ) = Field(5, description="maven, ace05, a number of balanced groups, or lists of type names")
    order: Annotated[int, Field(ge=0, le=4)] | tuple[int, ...] = Field(
        0, description="0 to 4 for a published order, or a list of all the group numbers, counted from 0"
    )
    negatives: Literal["oracle", "silver", "disjoint"] = Field(
        "oracle",
        description="oracle (as in both papers), silver (rows are dealt out) or disjoint (documents are)",
    )
    joint: bool = Field(False, description="true to learn all the groups as one task")


class Encoder(Section):
    name: Name = Field("bert-base-cased", description="a Hugging Face hub name, or a folder")
    revision: Name | None = Field(None, description="a branch, tag or commit on the hub; null for the latest")
    layers: Layers = Field(
        (-1,),
        min_length=1,
        description="the layers to join: 0 is the embeddings, -1 the last, and 1/3 a third of the way up",
    )
    precision: Precision = Field("auto", description="auto (bfloat16 where native), float32 or bfloat16")


class Prompts(Section):
    enabled: bool = Field(False, description="true to train a prompt per type through the frozen encoder")
    init: Literal["names", "previous"] = Field(
        "names", description="how new prompts start: from the types' names, or from the previous task's"
    )
    batch_size: Count = Field(8, description="the new sentences per step, 1 or more")
    replay_every: Count = Field(10, description="the sentences per replayed exemplar, 1 or more")
    replay_spans: Number = Field(50.0, gt=0, description="the spans that an exemplar counts as, above 0")
    discount_new: bool = Field(False, description="true to weight a sentence that replays by 1 − λ₂")
    token_budget: Count = Field(2048, description="the most positions per pass of the encoder, 1 or more")
    checkpointing: bool = Field(
        False, description="true to recompute each encoder layer in the backward pass"
    )


class Head(Section):
    width: Count = Field(512, description="the size of each hidden layer, 1 or more")
    depth: Count = Field(2, description="the hidden layers, 1 or more; prompts add one")
    pooling: Literal["join", "mean"] = Field(
        "join", description="how a span's first and last piece make one vector: join or mean"
    )
    dropout: Number = Field(0.2, ge=0, lt=1, description="the dropout rate, from 0 to below 1")
    standardise: bool = Field(
        False, description="true to standardise span vectors with the statistics of the first task's rows"
    )
    input_dropout: Number = Field(
        0.0, ge=0, lt=1, description="the dropout rate on span vectors, from 0 to below 1"
    )
    init: Literal["uniform", "transfer"] = Field(
        "uniform", description="how a new type's weights start: uniform, or by transfer from old types"
    )


class Train(Section):
    epochs: Count = Field(15, description="the most epochs per task, 1 or more")
    min_steps: int = Field(
        0, ge=0, description="the steps that a task's epochs must come to, or more are added: 0 or more"
    )
    early_stopping: bool = Field(True, description="true to end a task on its best epoch by dev F1")
    patience: Count = Field(5, description="the epochs without a better dev F1 that end a task, 1 or more")
    batch_size: Count = Field(128, description="the new spans per step, 1 or more")
    negative_share: Number = Field(
        1.0, gt=0, le=1, description="the share of NA rows that an epoch draws, above 0 and up to 1"
    )
    learning_rate: Number = Field(1e-4, gt=0, description="AdamW's rate, or its peak, above 0")
    rate_schedule: Literal["constant", "one_cycle"] = Field(
        "constant", description="constant, or one_cycle (up to the peak and down to 0 in each task)"
    )
    weight_decay: Number = Field(0.01, ge=0, description="AdamW's decay, 0 or more")
    epsilon: Number = Field(1e-6, gt=0, description="AdamW's epsilon, above 0")
    keep_optimizer: bool = Field(True, description="true to carry AdamW's moments from task to task")
    precision: Precision = Field("auto", description="auto (bfloat16 where native), float32 or bfloat16")
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="auto, cpu or cuda")
    capture: bool = Field(True, description="true to run the step as a CUDA graph where it can be")


class Loss(Section):
    reweight: bool = Field(False, description="true to weight event rows so that NA's share of the loss is ν")
    nu: Number = Field(0.8, gt=0, lt=1, description="ν, NA's share of the loss: between 0 and 1, as in 4/5")
    distillation: Literal["none", "plain", "transfer", "features", "exemplars", "background"] = Field(
        "none",
        description="none, plain, transfer (KT's), features (KCN's), exemplars (EMP's) or background",
    )
    replay_temperature: Number = Field(
        2,
        gt=0,
        description="the teacher's temperature on replayed rows: above 0, and 1 in the SharpSeq paper",
    )


class Memory(Section):
    size: int = Field(0, ge=0, description="the exemplars kept per type, 0 or more")
    draw: Literal["all", "frequency"] | Count = Field(
        "all",
        description="the exemplars per type and step: all, a number, or frequency (its mentions per epoch)",
    )
    selection: Literal["herding", "influence"] = Field(
        "herding", description="how exemplars are chosen: herding or influence"
    )


class Generator(Section):
    kind: Literal["none", "gmm", "vae", "cvae"] = Field(
        "none",
        description="none, gmm (a Gaussian mixture per type), vae (one per type) or cvae (one per task)",
    )
    ratio: Number = Field(
        10.0, gt=0, description="the generation ratio: pooled vectors per exemplar, above 0"
    )
    components: Count = Field(4, description="the GMM components per type, 1 or more")
    epochs: Count = Field(100, description="the epochs that a VAE or cVAE trains for, 1 or more")
    mix: Literal["by_ratio", "even"] = Field(
        "by_ratio", description="by_ratio (exemplars and pool are drawn as one) or even (half from each)"
    )


class Separation(Section):
    enabled: bool = Field(False, description="true to keep new spans away from old prototypes")
    kind: Literal["margin", "contrastive"] = Field(
        "margin", description="margin (ESCO's) or contrastive (the variant that it is compared with)"
    )
    margin: Number = Field(-0.1, ge=-1, le=1, description="the margin: the highest free cosine, from -1 to 1")
    weight: Number = Field(0.1, ge=0, description="λ, the weight of the separation loss, 0 or more")
    spans: Literal["all", "events"] = Field("all", description="the spans kept away: all, or events alone")


class Calibration(Section):
    enabled: bool = Field(False, description="true to pull replayed rows towards their own prototype")


class Rebalance(Section):
    kind: Literal["none", "class_means", "finetune", "bias"] = Field(
        "none", description="none, class_means (iCaRL's), finetune (EEIL's) or bias (BiC's)"
    )


class Sam(Section):
    mode: Literal["none", "per_objective", "shared"] = Field(
        "none", description="none, per_objective (a perturbation each) or shared (one for all)"
    )
    rho: Number = Field(0.05, ge=0, description="ρ, the length of the perturbation, 0 or more")
    objectives: Literal["new", "all"] = Field(
        "new", description="the objectives that perturb the weights: those on new rows, or all"
    )


class Combiner(Section):
    kind: Literal["fixed", "nash", "pcgrad", "imtl", "mgda", "cagrad"] = Field(
        "fixed", description="fixed (the method's own weights), nash, pcgrad, imtl, mgda or cagrad"
    )


class Scores(Section):
    forward_transfer: bool = Field(
        False, description="true to measure it, which trains a fresh model for each task but the first"
    )


class Wandb(Section):
    mode: Literal["online", "offline", "disabled"] = Field(
        "online", description="online (offline without an API key), offline or disabled"
    )
    project: Name = Field(
        "ced",
        max_length=128,
        pattern=r"^[^/\\#?%:]+$",
        description="the W&B project's name, without its team or any of /\\#?%:",
    )
    entity: Name | None = Field(None, description="the W&B user or team; null for the key's own")
    group: Name | None = Field(None, description="the W&B group; null for one per sweep")


class Settings(Section):
    method: Name = Field("sharpseq", description="the name of a preset, or the path of a .py file")
    seed: int = Field(2147483647, ge=0, description="the source of all randomness, a whole number from 0")
    data: Data = Data()
    tasks: Tasks = Tasks()
    encoder: Encoder = Encoder()
    prompts: Prompts = Prompts()
    head: Head = Head()
    train: Train = Train()
    loss: Loss = Loss()
    memory: Memory = Memory()
    generator: Generator = Generator()
    separation: Separation = Separation()
    calibration: Calibration = Calibration()
    rebalance: Rebalance = Rebalance()
    sam: Sam = Sam()
    combiner: Combiner = Combiner()
    scores: Scores = Scores()
    wandb: Wandb = Wandb()
    # The settings that a user's method declares.
    options: dict[str, Option] = {}

    def nested(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def flat(self) -> dict[str, Any]:
        return flatten(self.nested())

    def replace(self, changes: Mapping[str, Any]) -> "Settings":
        return Settings.model_validate(nest({**self.flat(), **changes}))


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in nested.items():
        flat |= flatten(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {prefix + name: value}
    return flat


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        section, _, name = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[name] = value
    return nested


def describe(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, field in model.model_fields.items():
        if isinstance(field.default, Section):
            yield from describe(type(field.default), f"{name}.")
        elif field.description:
            yield prefix + name, field.description


DESCRIPTIONS = dict(describe(Settings))
