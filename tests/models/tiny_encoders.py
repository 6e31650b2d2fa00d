"""Tiny encoders of each family, with the tokenizer classes and pipelines that the real ones have."""

import json

import torch
import transformers
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

from tests import mini

TEXT = [" ".join(["", *mini.VOCABULARY[5:]]), " The town's 1234 crews, it's said, met at the café."] * 2
# GPT-4's and Llama 3's way to split text, which EuroBERT shares.
_LLAMA_SPLIT = r"(?i:'s|'t)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s+(?!\S)|\s+"
_ANGLED = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]


def _trained_bpe(pre_tokenizer, special, normalizer=None, **options):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.normalizer = pre_tokenizer, normalizer
    trainer = trainers.BpeTrainer(vocab_size=400, special_tokens=special, show_progress=False, **options)
    tokenizer.train_from_iterator(TEXT, trainer)
    return tokenizer


def _byte_level(special, pre_tokenizer=None):
    pre_tokenizer = pre_tokenizer or pre_tokenizers.ByteLevel(add_prefix_space=False)
    return _trained_bpe(pre_tokenizer, special, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())


def _generic(tokenizer, start, end, **special):
    """The class that takes its whole pipeline from tokenizer.json."""
    ends = [(token, tokenizer.token_to_id(token)) for token in (start, end)]
    tokenizer.post_processor = processors.TemplateProcessing(f"{start} $A {end}", special_tokens=ends)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special)


def word_piece(kind="BertTokenizer", special=("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")):
    letters = sorted(set("".join(TEXT)) - {" "})
    pieces = dict.fromkeys([*special, *mini.VOCABULARY[5:], *letters, *(f"##{c}" for c in letters)])
    return getattr(transformers, kind)(vocab={piece: index for index, piece in enumerate(pieces)})


def byte_pairs(kind="RobertaTokenizer", special=_ANGLED):
    model = json.loads(_byte_level(special).to_str())["model"]
    return getattr(transformers, kind)(vocab=model["vocab"], merges=list(map(tuple, model["merges"])))


def unigram(kind="XLMRobertaTokenizer", special=_ANGLED):
    letters = sorted(set("".join(TEXT)) - {" "})
    pieces = [*special, "▁", *(f"▁{word}" for word in mini.VOCABULARY[5:]), *letters, "ly"]
    return getattr(transformers, kind)(vocab=[(piece, -1.0) for piece in dict.fromkeys(pieces)])


def modernbert():
    special = {f"{name}_token": f"[{name.upper()}]" for name in ("pad", "unk", "cls", "sep")}
    tokenizer = _byte_level(list(special.values()))
    tokenizer.normalizer = normalizers.NFC()
    return _generic(tokenizer, "[CLS]", "[SEP]", **special)


def eurobert():
    """It has no CLS, SEP or unknown token, and splits the text before it turns it into bytes."""
    steps = [
        pre_tokenizers.Split(Regex(_LLAMA_SPLIT), "isolated"),
        pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
    ]
    tokenizer = _byte_level(_ANGLED[:3], pre_tokenizers.Sequence(steps))
    return _generic(tokenizer, "<s>", "</s>", bos_token="<s>", eos_token="</s>", pad_token="<pad>")


def xlm():
    """As in XLM and FlauBERT, whose own classes need Moses, a sentence does not start with the CLS token."""
    tokenizer = _trained_bpe(pre_tokenizers.Whitespace(), ["<s>", "</s>", "<pad>", "<unk>"])
    special = {"cls_token": "</s>", "sep_token": "</s>", "pad_token": "<pad>", "unk_token": "<unk>"}
    return _generic(tokenizer, "<s>", "</s>", bos_token="<s>", **special)


_BRACKETED = ["[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]"]
_ALBERTS = ["<pad>", "<unk>", "[CLS]", "[SEP]", "[MASK]"]
_BIG_BIRDS = ["<pad>", "</s>", "<s>", *_ALBERTS[2:], *(f"<unused{n}>" for n in range(94)), "<unk>"]
TOKENIZERS = {
    **dict.fromkeys(["roberta", "roberta-prelayernorm", "data2vec-text", "ibert", "luke"], byte_pairs),
    **dict.fromkeys(["xlm-roberta", "xlm-roberta-xl", "xmod", "gte", "jina_embeddings_v3"], unigram),
    **dict.fromkeys(["albert", "nystromformer"], lambda: unigram("AlbertTokenizer", _ALBERTS)),
    **dict.fromkeys(["modernbert", "ultrabert"], modernbert),
    **dict.fromkeys(["xlm", "flaubert"], xlm),
    "big_bird": lambda: unigram("BigBirdTokenizer", _BIG_BIRDS),
    "camembert": lambda: unigram("CamembertTokenizer"),
    "deberta": lambda: byte_pairs("DebertaTokenizer", _BRACKETED),
    "deberta-v2": lambda: unigram("DebertaV2Tokenizer", _BRACKETED),
    "distilbert": lambda: word_piece("DistilBertTokenizer"),
    "eurobert": eurobert,
    "fnet": lambda: unigram("FNetTokenizer", _ALBERTS),
    "mpnet": lambda: word_piece("MPNetTokenizer", [*_ANGLED, "[UNK]"]),
    "rembert": lambda: unigram("RemBertTokenizer", ["<pad>", "[UNK]", "<unk>", *_ALBERTS[2:]]),
}
_CONFIGS = {
    "deberta-v2": {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "conv_kernel_size": 3},
    "eurobert": {"num_key_value_heads": 2},
    "flaubert": {"pad_index": 2},
    "luke": {"entity_vocab_size": 4},
    "mobilebert": {"embedding_size": 16, "intra_bottleneck_size": 16},
    "modernbert": {"local_attention": 8, "global_attn_every_n_layers": 2},
    "squeezebert": {"embedding_size": 32},
    "xlm": {"pad_index": 2},
    "xmod": {"default_language": "en_XX"},
}


def write_family(folder, family, tokenizer=None, **config):
    """Every weight is disturbed, as an untrained norm or bias would hide a fault."""
    tokenizer = tokenizer or TOKENIZERS.get(family, word_piece)()
    sizes = {"vocab_size": len(tokenizer), "max_position_embeddings": 96}
    sizes |= {"pad_token_id": tokenizer.pad_token_id}
    mini.write_encoder(folder, family, **sizes | _CONFIGS.get(family, {}) | config)
    model, rng = transformers.AutoModel.from_pretrained(folder), torch.Generator().manual_seed(0)
    for weight in model.parameters():
        weight.data += 0.1 * torch.randn(weight.shape, generator=rng)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
