"""The encoder families whose outputs are tested against those of the whole model, by `model_type`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Family:
    # The module that normalises the last layer's output, and so is no part of any other layer's.
    final_norm: str | None = None
    # Its convolutions or Fourier transforms mix padding into the sentence, whatever the attention mask.
    sees_padding: bool = False
    takes_prompts: bool = True


_PLAIN = (
    *("albert", "bert", "big_bird", "camembert", "data2vec-text", "deberta", "deberta-v2", "distilbert"),
    *("dpr", "electra", "ernie", "flaubert", "gte", "jina_embeddings_v3", "layoutlm", "luke", "mpnet"),
    *(
        "nomic_bert",
        "rembert",
        "roberta",
        "roformer",
        "splinter",
        "squeezebert",
        "xlm",
        "xlm-roberta",
        "xmod",
    ),
)
FAMILIES = dict.fromkeys(_PLAIN, Family()) | {
    "convbert": Family(sees_padding=True),
    "eurobert": Family(final_norm="norm"),
    "fnet": Family(sees_padding=True),
    "ibert": Family(takes_prompts=False),
    "megatron-bert": Family(final_norm="encoder.ln"),
    "mobilebert": Family(sees_padding=True),
    "modernbert": Family(final_norm="final_norm"),
    "nystromformer": Family(sees_padding=True),
    "roberta-prelayernorm": Family(final_norm="LayerNorm"),
    "ultrabert": Family(final_norm="norm"),
    "xlm-roberta-xl": Family(final_norm="encoder.LayerNorm"),
}
# Building one of these on a GPU fetches a kernel from the hub, whatever `use_kernels` says.
FETCHING_CODE = ("mra", "yoso")
