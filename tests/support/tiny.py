"""Real architectures shrunk to two layers, with a small tokenizer trained on the sample chats."""

from functools import cache

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    PreTrainedTokenizerFast,
)

from doctor.format import Format
from doctor.models.template import Template
from doctor.shipped import CHATS

SPECIALS = ["<pad>", "<s>", "</s>", "<|im_start|>", "<|im_end|>"]
TURNS = (
    "{% for m in messages %}CHECK<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
REJECT = "{% if CONDITION %}{{ raise_exception('rejected') }}{% endif %}"
CHATML = TURNS.replace("CHECK", "")
# Like Qwen's, which rejects a second system message, and Gemma's, which rejects any.
ONE_SYSTEM = TURNS.replace(
    "CHECK", REJECT.replace("CONDITION", "m.role == 'system' and not loop.first")
)
NO_SYSTEM = "<s>" + TURNS.replace(
    "CHECK",
    REJECT.replace(
        "CONDITION", "(m.role == 'user') != (loop.index0 % 2 == 0) or m.role == 'system'"
    ),
)
SIZES = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
GROUPED = {**SIZES, "intermediate_size": 128, "num_key_value_heads": 2, "head_dim": 16}
CONFIGS = {
    "llama": GROUPED,
    "qwen3": GROUPED,
    "mistral": {**GROUPED, "sliding_window": 24},
    "gemma2": GROUPED,
    "gpt2": SIZES,
    "bloom": SIZES,
    "mamba": {"hidden_size": 64, "num_hidden_layers": 2},
    "opt": {**SIZES, "ffn_dim": 128, "word_embed_proj_dim": 64},
    "t5": {**SIZES, "d_kv": 16, "d_ff": 128, "num_decoder_layers": 2, "decoder_start_token_id": 0},
}


@cache
def _trained(sentencepiece):
    tokenizer = Tokenizer(models.BPE())
    if sentencepiece:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
        tokenizer.decoder = decoders.Metaspace(prepend_scheme="first")
        alphabet = [*map(chr, range(32, 127)), "\n", "\u200b"]
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=1000, special_tokens=SPECIALS, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(CHATS.read_text(encoding="utf-8").splitlines()[:200], trainer)
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return tokenizer.to_str()


def tokenizer(chat_template=CHATML, sentencepiece=False):
    """It pads with its end token, as many real ones do."""
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(_trained(sentencepiece)),
        bos_token="<s>",
        eos_token="</s>",
        pad_token="</s>",
        chat_template=chat_template,
    )


def text_format(*args, **kwargs):
    return Format(Template(tokenizer(*args, **kwargs)))


def save_model(folder, kind="llama", chat_template=CHATML, seed=0, **changes):
    torch.manual_seed(seed)
    ids = {"vocab_size": 1008, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config = AutoConfig.for_model(kind, **ids | CONFIGS[kind] | changes)
    auto = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
    auto.from_config(config).save_pretrained(folder)
    tokenizer(chat_template).save_pretrained(folder)
    return folder


def save_encoder(folder):
    torch.manual_seed(0)
    config = AutoConfig.for_model(
        "bert", vocab_size=1008, intermediate_size=128, initializer_range=0.1, **SIZES
    )
    AutoModel.from_config(config).save_pretrained(folder)
    words = tokenizer(None)
    words.backend_tokenizer.post_processor = processors.TemplateProcessing(
        "<s> $A", "<s> $A </s> $B", special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    words.save_pretrained(folder)
    return folder
