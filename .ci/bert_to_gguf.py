"""Writes a BERT sentence model as the GGUF file that llama.cpp loads: bert_to_gguf.py FOLDER OUT"""

import json
import sys
from pathlib import Path

import gguf
from safetensors.numpy import load_file

folder = Path(sys.argv[1])
config = json.loads((folder / "config.json").read_text())
layers = config["num_hidden_layers"]

writer = gguf.GGUFWriter(sys.argv[2], "bert")
writer.add_block_count(layers)
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_head_count(config["num_attention_heads"])
writer.add_layer_norm_eps(config["layer_norm_eps"])
writer.add_causal_attention(False)
writer.add_pooling_type(gguf.PoolingType.MEAN)


def is_special(token: str) -> bool:
    return len(token) > 2 and token.startswith("[") and token.endswith("]")


def spelled(token: str) -> str:
    """BERT marks the pieces that go on with a word, and llama.cpp those that begin one."""
    if is_special(token):
        return token
    return token[2:] if token.startswith("##") else "\u2581" + token


tokens = (
    (folder / "vocab.txt").read_text(encoding="utf-8").removesuffix("\n").split("\n")
)
kinds = gguf.TokenType
writer.add_tokenizer_model("bert")
writer.add_token_type_count(config["type_vocab_size"])
writer.add_token_list([spelled(token) for token in tokens])
writer.add_token_types(
    [kinds.CONTROL if is_special(token) else kinds.NORMAL for token in tokens]
)
writer.add_bos_token_id(tokens.index("[CLS]"))
writer.add_sep_token_id(tokens.index("[SEP]"))
writer.add_unk_token_id(tokens.index("[UNK]"))
writer.add_pad_token_id(tokens.index("[PAD]"))

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, layers)
for name, values in load_file(folder / "model.safetensors").items():
    if not name.startswith("pooler.") and name != "embeddings.position_ids":
        writer.add_tensor(
            names.get_name(name, try_suffixes=(".weight", ".bias")), values
        )

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
