"""Every setting, with its range, its default and what it depends on."""

from collections.abc import Mapping
from dataclasses import field, replace
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

from ced.config.choices import COMBINERS, DISTILLATIONS, GENERATORS, REBALANCERS, SELECTIONS
from ced.config.keys import flatten, nest
from ced.config.needs import (
    CACHED,
    EXEMPLARS,
    FIXED_FEATURES,
    LATER_TASKS,
    OLD_EXEMPLARS,
    OLD_ROWS,
    PROMPTED,
    PROMPTS,
    SPAN_STEPS,
    TUNED,
    TUNED_ONCE,
    ActsIf,
    BackboneKind,
    Need,
    Requires,
)
from ced.config.own_code import is_custom
from ced.config.section import (
    Check,
    Count,
    Name,
    Number,
    Section,
    adapter,
    declared,
    describe,
    read_fraction,
    setting,
)

M = TypeVar("M")


def _read_layer(value: Any) -> int | str:
    if not (isinstance(value, str) and "/" in value):
        return adapter(int).validate_python(value)
    share = read_fraction(value)
    if isinstance(share, str) or not 0 <= share <= 1:
        raise ValueError("a share of the depth lies between 0 and 1")
    return value.replace(" ", "")


# A number, or a share of the depth such as "1/3". Planning a run turns each into a number.
Layer = Annotated[Any, Check(_read_layer)]
Layers = Annotated[tuple[Layer, ...], Check(lambda v: [v] if isinstance(v, str | int) else v)]
Precision = Literal["auto", "float32", "bfloat16"]
Option = bool | int | float | str
CorpusFormat = Literal[
    "auto",
    "label-studio",
    "doccano",
    "prodigy",
    "spreadsheet",
    "brat",
    "conll",
    "hugging-face",
    "maven",
    "textee",
    "oneie",
    "dygie",
    "omnievent",
    "rams",
    "predictions",
    "word-rows",
]


_TUNED = Need(lambda s: s.encoder.tuning != "none", "encoder.tuning is none")
_GENERATED = (
    LATER_TASKS,
    EXEMPLARS,
    Need(lambda s: s.generator.kind != "none", "generator.kind is none"),
)
_MIXTURES = Need(lambda s: s.generator.kind == "gmm", "generator.kind is {s.generator.kind}")
_AUTOENCODERS = replace(_MIXTURES, is_met=lambda s: s.generator.kind in ("vae", "cvae"))
_DISTILS_REPLAY = Need(lambda s: s.loss.distils_separately, "loss.distillation is {s.loss.distillation}")
_SEPARATES = (LATER_TASKS, Need(lambda s: s.separation.enabled, "separation.enabled is false"))
_HINGE = ActsIf(
    *_SEPARATES,
    Need(lambda s: s.separation.weight > 0, "separation.weight is 0"),
    Need(lambda s: s.separation.kind == "margin", "separation.kind is contrastive"),
)
# The contrastive loss pairs an exemplar with the sentence that replays it.
_PAIRS = replace(PROMPTS, is_met=lambda s: PROMPTS.is_met(s) or not s.separation.enabled)
_BACKGROUND = (
    FIXED_FEATURES,
    Need(lambda s: not s.has_code, "a method with code learns every task through its hooks"),
    Need(lambda s: s.rebalance.kind == "none", "rebalance.kind is {s.rebalance.kind}"),
)
_SAM = Need(lambda s: s.sam.mode != "none", "sam.mode is none")
_PROMPT_REPLAY = ActsIf(LATER_TASKS, PROMPTS, OLD_ROWS)
_WHOLE_SENTENCES = Requires(
    Need(
        lambda s: s.tasks.negatives == "oracle",
        "tasks.negatives={s.tasks.negatives} deals the corpus out in another way",
        "all the training sentences to draw from",
        "Set only one of the two.",
        ("tasks.negatives",),
    )
)
_CACHED_ONLY = Requires(
    Need(
        lambda s: s.encoder.neighbours is not True or s.caches_from_the_start,
        "here the encoder runs in each step",
        "a frozen encoder without prompts",
        "Set encoder.neighbours=false.",
        ("prompts.enabled", "encoder.tuning"),
    )
)


def _no_prompts(what: str, otherwise: str) -> Requires:
    return Requires(replace(SPAN_STEPS, what=what, otherwise=otherwise))


class DataSettings(Section):
    path: Path | None = setting(None, description="a folder of splits or one file; null for the demo corpus")
    candidates: Literal["auto", "tags", "content_words", "all_words"] = setting(
        "auto", description="auto (listed negatives, or else data.unlisted), tags, content_words or all_words"
    )
    unlisted: Literal["tags", "content_words"] = setting(
        "tags", description="the candidates of a corpus that lists no negatives: tags or content_words"
    )
    format: CorpusFormat = setting(
        "auto", description=f"auto (each file's labels tell it), {', '.join(get_args(CorpusFormat)[1:])}"
    )


class TaskSettings(Section):
    groups: (
        Literal["maven", "ace05"] | Count | tuple[Annotated[tuple[Name, ...], Check(min_length=1)], ...]
    ) = setting(
        5,
        description="maven, ace05, lists of type names, or a number (the default is at most the types)",
    )
    order: Annotated[Annotated[int, Check(ge=0, le=4)] | tuple[int, ...], ActsIf(LATER_TASKS)] = setting(
        0, description="0 to 4 for a published order, or a list of all the group numbers, counted from 0"
    )
    negatives: Annotated[Literal["oracle", "silver", "disjoint"], ActsIf(LATER_TASKS)] = setting(
        "oracle",
        description="oracle (as in both papers), silver (rows are dealt out) or disjoint (documents are)",
    )
    joint: bool = setting(False, description="true to learn all the groups as one task")
    shots: Annotated[Count | None, ActsIf(LATER_TASKS), _WHOLE_SENTENCES] = setting(
        None, description="the training sentences per type in each task after the first; null for all"
    )
    first_shots: Annotated[Count | None, _WHOLE_SENTENCES] = setting(
        None, description="the training sentences per type in the first task; null for all"
    )


class EncoderSettings(Section):
    name: Name = setting("bert-base-cased", description="a Hugging Face hub name, or a folder")
    revision: Name | None = setting(
        None, description="a branch, tag or commit on the hub; null for the latest"
    )
    layers: Layers = setting(
        (-1,),
        min_length=1,
        description="the layers to join: 0 is the embeddings, -1 the last, and 1/3 a third of the way up",
    )
    precision: Precision = setting("auto", description="auto (bfloat16 where native), float32 or bfloat16")
    neighbours: Annotated[bool | Literal["auto"], _CACHED_ONLY] = setting(
        "auto",
        description="true to see the adjacent words too, false, or auto (where many triggers are long)",
    )
    tuning: Annotated[
        Literal["none", "lora", "full"],
        _no_prompts("an encoder to train", "prompts are trained through a frozen one"),
    ] = setting(
        "none", description="how the encoder is trained: none, lora (adapters) or full (all its weights)"
    )
    tuned_tasks: Annotated[Literal["all", "first"], ActsIf(_TUNED)] = setting(
        "all", description="the tasks that train the encoder: all, or the first alone"
    )
    learning_rate: Annotated[Annotated[Number, Check(gt=0)] | None, ActsIf(_TUNED)] = setting(
        None, description="the encoder's rate, above 0; null for 3e-4 with lora and 2e-5 with full"
    )
    lora_rank: Annotated[
        Count, ActsIf(Need(lambda s: s.encoder.tuning == "lora", "encoder.tuning is {s.encoder.tuning}"))
    ] = setting(8, description="the rank of each adapter, 1 or more")
    replay_rows: Annotated[
        Count,
        ActsIf(
            _TUNED,
            LATER_TASKS,
            OLD_ROWS,
            Need(lambda s: s.encoder.tuned_tasks == "all", "encoder.tuned_tasks is first"),
        ),
    ] = setting(16, description="the most exemplars that a step passes through a tuned encoder, 1 or more")


class PromptSettings(Section):
    enabled: bool = setting(False, description="true to train a prompt per type through the frozen encoder")
    init: Annotated[Literal["names", "previous"], ActsIf(LATER_TASKS, PROMPTS)] = setting(
        "names", description="how new prompts start: from the types' names, or from the previous task's"
    )
    batch_size: Annotated[Count, ActsIf(PROMPTS)] = setting(
        8, description="the new sentences per step, 1 or more"
    )
    replay_every: Annotated[Count, _PROMPT_REPLAY] = setting(
        10, description="the sentences per replayed exemplar, 1 or more"
    )
    replay_spans: Annotated[Number, _PROMPT_REPLAY] = setting(
        50.0, gt=0, description="the spans that an exemplar counts as, above 0"
    )
    discount_new: Annotated[bool, _PROMPT_REPLAY] = setting(
        False, description="true to weight a sentence that replays by 1 − λ₂"
    )
    token_budget: Annotated[Count, ActsIf(PROMPTS)] = setting(
        2048, description="the most positions per pass of the encoder, 1 or more"
    )
    checkpointing: Annotated[bool, ActsIf(PROMPTS)] = setting(
        False, description="true to recompute each encoder layer in the backward pass"
    )


class HeadSettings(Section):
    width: Count = setting(512, description="the size of each hidden layer, 1 or more")
    depth: Count = setting(2, description="the hidden layers, 1 or more; prompts add one")
    pooling: Literal["join", "mean"] = setting(
        "join", description="how a span's first and last piece make one vector: join or mean"
    )
    dropout: Number = setting(0.2, ge=0, lt=1, description="the dropout rate, from 0 to below 1")
    standardise: Annotated[
        bool,
        _no_prompts("the statistics of fixed span vectors", "prompts change them at every step"),
    ] = setting(
        False, description="true to standardise span vectors with the statistics of the first task's rows"
    )
    input_dropout: Number = setting(
        0.0, ge=0, lt=1, description="the dropout rate on span vectors, from 0 to below 1"
    )
    init: Annotated[Literal["uniform", "transfer"], ActsIf(LATER_TASKS)] = setting(
        "uniform", description="how a new type's weights start: uniform, or by transfer from old types"
    )


class TrainSettings(Section):
    epochs: int = setting(
        15, ge=0, description="the most epochs per task: 1 or more, or 0 if a method sets the weights itself"
    )
    min_steps: int = setting(
        0, ge=0, description="the steps that a task's epochs must come to, or more are added: 0 or more"
    )
    early_stopping: bool = setting(True, description="true to end a task on its best epoch by dev F1")
    patience: Annotated[
        Count, ActsIf(Need(lambda s: s.train.early_stopping, "train.early_stopping is false"))
    ] = setting(5, description="the epochs without a better dev F1 that end a task, 1 or more")
    batch_size: Annotated[
        Count, ActsIf(replace(SPAN_STEPS, otherwise="with prompts, a step has prompts.batch_size sentences"))
    ] = setting(128, description="the new spans per step, 1 or more")
    negative_share: Annotated[
        Number,
        _no_prompts(
            "steps of spans",
            "with prompts a whole sentence is encoded, so leaving out NA rows saves nothing",
        ),
    ] = setting(1.0, gt=0, le=1, description="the share of NA rows that an epoch draws, above 0 and up to 1")
    learning_rate: Number = setting(1e-4, gt=0, description="AdamW's rate, or its peak, above 0")
    rate_schedule: Literal["constant", "one_cycle"] = setting(
        "constant", description="constant, or one_cycle (up to the peak and down to 0 in each task)"
    )
    weight_decay: Number = setting(0.01, ge=0, description="AdamW's decay, 0 or more")
    ema_decay: Number = setting(
        0.0, ge=0, lt=1, description="the decay per step of a moving average of the weights, or 0 for none"
    )
    epsilon: Number = setting(1e-6, gt=0, description="AdamW's epsilon, above 0")
    keep_optimizer: Annotated[bool, ActsIf(LATER_TASKS)] = setting(
        True, description="true to carry AdamW's moments from task to task"
    )
    precision: Precision = setting("auto", description="auto (bfloat16 where native), float32 or bfloat16")
    device: Literal["auto", "cpu", "cuda"] = setting("auto", description="auto, cpu or cuda")
    capture: bool = setting(True, description="true to run the step as a CUDA graph where it can be")


class LossSettings(Section):
    reweight: bool = setting(
        False, description="true to weight event rows so that NA's share of the loss is ν"
    )
    nu: Annotated[Number, ActsIf(Need(lambda s: s.loss.reweight, "loss.reweight is false"))] = setting(
        0.8, gt=0, lt=1, description="ν, NA's share of the loss: between 0 and 1, as in 4/5"
    )
    distillation: Annotated[str, DISTILLATIONS] = DISTILLATIONS.field()
    replay_temperature: Annotated[Number, ActsIf(LATER_TASKS, OLD_ROWS, _DISTILS_REPLAY)] = setting(
        2,
        gt=0,
        description="the teacher's temperature on replayed rows: above 0, and 1 in the SharpSeq paper",
    )
    soften_student: Annotated[bool, ActsIf(LATER_TASKS, OLD_ROWS, _DISTILS_REPLAY)] = setting(
        False, description="true to give the student that temperature too; the authors' code does not"
    )

    @property
    def distils_separately(self) -> bool:
        """Whether distillation adds objectives of its own to `ed` and `r`."""
        return self.distillation not in ("none", "background")


class MemorySettings(Section):
    size: int = setting(0, ge=0, description="the exemplars kept per type, 0 or more")
    draw: Annotated[
        Literal["all", "frequency"] | Count,
        ActsIf(replace(SPAN_STEPS, otherwise="with prompts, replay follows prompts.replay_every"), OLD_ROWS),
        Requires(
            replace(FIXED_FEATURES, is_met=lambda s: FIXED_FEATURES.is_met(s) or not s.replays_by_frequency)
        ),
    ] = setting(
        "all",
        description="the exemplars per type and step: all, a number, or frequency (its mentions per epoch)",
    )
    selection: Annotated[str, SELECTIONS] = SELECTIONS.field()


class BackgroundSettings(Section):
    size: Annotated[int, ActsIf(*_BACKGROUND)] = setting(
        0, ge=0, description="the spans of ordinary text that a model keeps for later updates, 0 or more"
    )


class GeneratorSettings(Section):
    kind: Annotated[str, GENERATORS] = GENERATORS.field()
    ratio: Annotated[
        Number,
        ActsIf(
            *_GENERATED,
            Need(
                lambda s: not (s.replays_by_frequency and s.generator.mix == "even"),
                "memory.draw=frequency keeps no pool, and generator.mix is even",
            ),
        ),
    ] = setting(10.0, gt=0, description="the generation ratio: pooled vectors per exemplar, above 0")
    mix: Annotated[Literal["by_ratio", "even"], ActsIf(*_GENERATED)] = setting(
        "by_ratio", description="by_ratio (exemplars and pool are drawn as one) or even (half from each)"
    )
    components: Annotated[Count, ActsIf(_MIXTURES)] = setting(
        4, description="the GMM components per type, 1 or more"
    )
    noise: Annotated[Literal["auto", "shared", "independent"], ActsIf(LATER_TASKS, _MIXTURES)] = setting(
        "auto",
        description="the noise in a sample's two halves: shared, independent, or auto (shared with "
        "memory.draw=frequency)",
    )
    epochs: Annotated[Count, ActsIf(_AUTOENCODERS)] = setting(
        100, description="the epochs that a VAE or cVAE trains for, 1 or more"
    )


class SeparationSettings(Section):
    enabled: Annotated[bool, ActsIf(LATER_TASKS), Requires(OLD_EXEMPLARS)] = setting(
        False, description="true to keep new spans away from old prototypes"
    )
    kind: Annotated[Literal["margin", "contrastive"], ActsIf(*_SEPARATES), Requires(_PAIRS)] = setting(
        "margin", description="margin (ESCO's) or contrastive (the variant that it is compared with)"
    )
    margin: Annotated[Number, _HINGE] = setting(
        -0.1, ge=-1, le=1, description="the margin: the highest free cosine, from -1 to 1"
    )
    weight: Annotated[Number, ActsIf(*_SEPARATES)] = setting(
        0.1, ge=0, description="λ, the weight of the separation loss, 0 or more"
    )
    spans: Annotated[Literal["all", "events"], _HINGE] = setting(
        "all", description="the spans kept away: all, or events alone"
    )


class CalibrationSettings(Section):
    enabled: Annotated[bool, ActsIf(LATER_TASKS), Requires(OLD_EXEMPLARS)] = setting(
        False, description="true to pull replayed rows towards their own prototype"
    )


class RebalanceSettings(Section):
    kind: Annotated[str, REBALANCERS] = REBALANCERS.field()


class SamSettings(Section):
    mode: Literal["none", "per_objective", "shared"] = setting(
        "none", description="none, per_objective (a perturbation each) or shared (one for all)"
    )
    rho: Annotated[Number, ActsIf(_SAM)] = setting(
        0.05, ge=0, description="ρ, the length of the perturbation, 0 or more"
    )
    objectives: Annotated[Literal["new", "all"], ActsIf(LATER_TASKS, OLD_ROWS, _SAM)] = setting(
        "new", description="the objectives that perturb the weights: those on new rows, or all"
    )


class CombinerSettings(Section):
    kind: Annotated[str, COMBINERS] = COMBINERS.field()


class ScoreSettings(Section):
    forward_transfer: Annotated[bool, ActsIf(LATER_TASKS)] = setting(
        False, description="true to measure it, which trains a fresh model for each task but the first"
    )


class WandbSettings(Section):
    mode: Literal["online", "offline", "disabled"] = setting(
        "online", description="online (offline without an API key), offline or disabled"
    )
    project: Name = setting(
        "ced",
        max_length=128,
        pattern=r"^[^/\\#?%:]+$",
        description="the W&B project's name, without its team or any of /\\#?%:",
    )
    entity: Name | None = setting(None, description="the W&B user or team; null for the key's own")
    group: Name | None = setting(None, description="the W&B group; null for one per sweep")


class Settings(Section):
    method: Name = setting("sharpseq", description="the name of a preset, or the path of a .py file")
    seed: int = setting(2147483647, ge=0, description="the source of all randomness, a whole number from 0")
    data: DataSettings = DataSettings()
    tasks: TaskSettings = TaskSettings()
    encoder: EncoderSettings = EncoderSettings()
    prompts: PromptSettings = PromptSettings()
    head: HeadSettings = HeadSettings()
    train: TrainSettings = TrainSettings()
    loss: LossSettings = LossSettings()
    memory: MemorySettings = MemorySettings()
    background: BackgroundSettings = BackgroundSettings()
    generator: GeneratorSettings = GeneratorSettings()
    separation: SeparationSettings = SeparationSettings()
    calibration: CalibrationSettings = CalibrationSettings()
    rebalance: RebalanceSettings = RebalanceSettings()
    sam: SamSettings = SamSettings()
    combiner: CombinerSettings = CombinerSettings()
    scores: ScoreSettings = ScoreSettings()
    wandb: WandbSettings = WandbSettings()
    # The settings that a method with code declares.
    options: dict[str, Option] = field(default_factory=dict)

    @property
    def backbone(self) -> BackboneKind:
        if self.prompts.enabled:
            return PROMPTED
        if self.encoder.tuning == "none":
            return CACHED
        return TUNED if self.encoder.tuned_tasks == "all" else TUNED_ONCE

    @property
    def caches_from_the_start(self) -> bool:
        return self.backbone == CACHED

    @property
    def has_code(self) -> bool:
        """Whether the method is a `ced.Method`, and not settings alone."""
        from ced.config.presets import CODE  # Reading the presets needs PyYAML.

        return self.method in CODE or is_custom(self.method)

    @property
    def learns_one_task(self) -> bool:
        groups = self.tasks.groups
        return self.tasks.joint or groups == 1 or (isinstance(groups, tuple) and len(groups) == 1)

    @property
    def replays_by_frequency(self) -> bool:
        return self.memory.draw == "frequency" and not self.prompts.enabled

    @property
    def replays(self) -> bool:
        """Whether there are rows of old types to rehearse: exemplars, or samples of their statistics."""
        return bool(self.memory.size) or (self.replays_by_frequency and self.generator.kind == "gmm")

    @property
    def keeps_background(self) -> bool:
        return self.background.size > 0 and all(need.is_met(self) for need in _BACKGROUND)

    def nested(self) -> dict[str, Any]:
        return adapter(type(self)).dump_python(self, mode="json")  # type: ignore[arg-type]

    def flat(self) -> dict[str, Any]:
        return flatten(self.nested())

    def value(self, key: str) -> Any:
        """The value of a dotted key other than an option's. It is far cheaper than `flat`."""
        return attrgetter(key)(self)

    def replace(self, changes: Mapping[str, Any]) -> "Settings":
        """A copy with other values for these dotted keys. Only their sections are validated again."""
        values = dict(vars(self))
        for name, change in nest(changes).items():
            old, is_section = values.get(name, {}), isinstance(change, dict)
            values[name] = (vars(old) if isinstance(old, Section) else old) | change if is_section else change
        return Settings.validate(values)


FIELDS = dict(declared(Settings))
DESCRIPTIONS = describe(Settings)


def marked(kind: type[M]) -> dict[str, M]:
    """The settings that have a mark of this kind, such as `ActsIf`, each with its mark."""
    marks = ((key, mark) for key, own in FIELDS.items() for mark in getattr(own.type, "__metadata__", ()))
    return {key: mark for key, mark in marks if isinstance(mark, kind)}
