# SPDX-License-Identifier: GPL-3.0-or-later
"""Write tiny Llama checkpoints that real SGLang serves: tiny_models.py OUTDIR

tiny-qwen and tiny-kimi think, answer "Paris", make two tool calls and take a tool result, each in its family's
markup. tiny-plain does the same in Qwen markup without thinking.

The weights are computed instead of trained, so the answers are the same after a prompt of any length and at any
temperature. Attention and MLP are zero. Every piece of every reply is a token of its own whose embedding spells the
id of the next piece, and the chat template ends with a cue token that leads into the fitting reply.
"""

from __future__ import annotations

import json
import math
import re
import struct
import sys
from array import array
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HIDDEN = 64
VOCABULARY = 512
LAYERS = 2
END = "<|im_end|>"

ANSWER = "The capital of France is Paris."
FORECAST = "It will be sunny in Paris, at 21 degrees."
CALLS = [("get_weather", '{"city": "Paris", "days": 2}'), ("get_time", "{}")]
THOUGHTS = {"chat": "France has one capital.", "tools": "I need both tools.", "result": "The tools have answered."}

QWEN_CALLS = "\n".join(f'<tool_call>\n{{"name": "{name}", "arguments": {args}}}\n</tool_call>' for name, args in CALLS)
KIMI_CALLS = "<|tool_calls_section_begin|>{}<|tool_calls_section_end|>".format(
    "".join(
        f"<|tool_call_begin|>functions.{name}:{index}<|tool_call_argument_begin|>{args}<|tool_call_end|>"
        for index, (name, args) in enumerate(CALLS)
    )
)

QWEN_HISTORY = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content or '' }}"
    "{% for call in message.tool_calls or [] %}"
    '<tool_call>\n{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}\n'
    "</tool_call>{% endfor %}<|im_end|>{% endfor %}<|im_start|>assistant\n"
)
KIMI_HISTORY = (
    "{% for message in messages %}{{ message.role }}<|im_middle|>{{ message.content or '' }}"
    "{% if message.tool_calls %}<|tool_calls_section_begin|>{% for call in message.tool_calls %}"
    "<|tool_call_begin|>{{ call.id }}<|tool_call_argument_begin|>{{ call.function.arguments | tojson }}"
    "<|tool_call_end|>{% endfor %}<|tool_calls_section_end|>{% endif %}<|im_end|>{% endfor %}assistant<|im_middle|>"
)
QWEN_SWITCH = (
    "{% if enable_thinking is defined and enable_thinking is false %}<think></think>{% set mode = 'say' %}{% endif %}"
)
KIMI_SWITCH = "<think>{% if thinking is defined and thinking is false %}</think>{% set mode = 'say' %}{% endif %}"
CUE = "<|{{ mode }}_{{ 'result' if messages[-1].role == 'tool' else 'tools' if tools else 'chat' }}|>"


@dataclass(frozen=True)
class Style:
    template: str
    calls: str
    thought: str  # a format; Kimi's template has opened the block already

    def replies(self) -> dict[str, str]:
        """What follows each cue token. The first one also follows any other token."""
        said = {"chat": ANSWER, "tools": self.calls, "result": FORECAST}
        thinking = {f"<|think_{turn}|>": self.thought.format(THOUGHTS[turn]) + text for turn, text in said.items()}
        return thinking | {f"<|say_{turn}|>": text for turn, text in said.items()}


STYLES = {
    "tiny-qwen": Style("{% set mode = 'think' %}" + QWEN_HISTORY + QWEN_SWITCH + CUE, QWEN_CALLS, "<think>{}</think>"),
    "tiny-kimi": Style("{% set mode = 'think' %}" + KIMI_HISTORY + KIMI_SWITCH + CUE, KIMI_CALLS, "{}</think>"),
    "tiny-plain": Style("{% set mode = 'say' %}" + QWEN_HISTORY + CUE, QWEN_CALLS, ""),
}


def byte_alphabet() -> list[str]:
    """The characters that stand for the 256 bytes in a byte-level vocabulary."""
    visible = {*range(33, 127), *range(161, 173), *range(174, 256)}
    others = iter(range(256, 512))
    return [chr(byte if byte in visible else next(others)) for byte in range(256)]


def chain(style: Style) -> tuple[list[str], dict[int, int], list[str]]:
    """The vocabulary, each token's successor, and the tokens that a prompt may spell out."""
    alphabet = byte_alphabet()
    replies = style.replies()
    markup = sorted(set(re.findall(r"</?[\w|]+>", style.template + "".join(replies.values()))) | set(replies))
    tokens = alphabet + markup
    successors = {}
    for cue, reply in replies.items():
        previous = tokens.index(cue)
        for piece in re.findall(r"</?[\w|]+>| ?\w+|[^\w<]{1,2}", reply):
            successors[previous] = previous = len(tokens)
            # The number makes the token unique; the decoder drops it.
            tokens.append("".join(alphabet[byte] for byte in piece.encode()) + f"@{previous}@")
        successors[previous] = tokens.index(END)
    first = successors[tokens.index(next(iter(replies)))]
    tokens += [f"@{number}@" for number in range(len(tokens), VOCABULARY)]
    return tokens, {token: successors.get(token, first) for token in range(VOCABULARY)}, markup


def spell(token: int, strength: float) -> list[float]:
    """A token id as two one-hot digits."""
    base = HIDDEN // 2
    row = [0.0] * HIDDEN
    row[token // base] = row[base + token % base] = strength
    return row


def weights(successors: dict[int, int]) -> bytes:
    tensors: dict[str, tuple[list[int], list[float]]] = {
        "model.embed_tokens.weight": (
            [VOCABULARY, HIDDEN],
            [value for token in range(VOCABULARY) for value in spell(successors[token], 1)],
        ),
        "lm_head.weight": ([VOCABULARY, HIDDEN], [value for token in range(VOCABULARY) for value in spell(token, 8)]),
        "model.norm.weight": ([HIDDEN], [1.0] * HIDDEN),
    }
    for layer in range(LAYERS):
        for name in ("input_layernorm", "post_attention_layernorm"):
            tensors[f"model.layers.{layer}.{name}.weight"] = ([HIDDEN], [1.0] * HIDDEN)
        for name in ("self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"):
            tensors[f"model.layers.{layer}.{name}_proj.weight"] = ([HIDDEN, HIDDEN], [0.0] * HIDDEN**2)
    header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    data = b""
    for name, (shape, values) in tensors.items():
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [len(data), len(data) + 4 * math.prod(shape)]}
        data += array("f", values).tobytes()
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text + data


def tokenizer(tokens: list[str], markup: list[str]) -> dict[str, Any]:
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    drop_numbers = {"type": "Replace", "pattern": {"Regex": r"@\d+@"}, "content": ""}
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": tokens.index(text), "content": text, "special": text == END, **plain} for text in markup
        ],
        "normalizer": None,
        "pre_tokenizer": byte_level,
        "post_processor": None,
        "decoder": {"type": "Sequence", "decoders": [drop_numbers, byte_level]},
        "model": {"type": "BPE", "vocab": {text: number for number, text in enumerate(tokens)}, "merges": []},
    }


def write_model(folder: Path, style: Style) -> None:
    tokens, successors, markup = chain(style)
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "dtype": "float32",
        "vocab_size": VOCABULARY,
        "hidden_size": HIDDEN,
        "intermediate_size": HIDDEN,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "max_position_embeddings": 8192,
        "bos_token_id": None,
        "eos_token_id": tokens.index(END),
        "tie_word_embeddings": False,
    }
    documents = {
        "config.json": config,
        "generation_config.json": {"eos_token_id": tokens.index(END)},
        "tokenizer.json": tokenizer(tokens, markup),
        "tokenizer_config.json": {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": END},
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, document in documents.items():
        (folder / name).write_text(json.dumps(document, indent=1))
    (folder / "chat_template.jinja").write_text(style.template)
    (folder / "model.safetensors").write_bytes(weights(successors))


def write_models(folder: Path) -> None:
    for name, style in STYLES.items():
        write_model(folder / name, style)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    write_models(Path(sys.argv[1]))
