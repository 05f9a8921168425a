"""Token ids beside the `tokenizers` package's, and embeddings beside `transformers`'.

python benchmarks/encoders.py --data DATA_FOLDER --torch PYTHON_WITH_TRANSFORMERS
"""

from __future__ import annotations

import argparse
import gzip
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

from estkit.pretrained import reading
from estkit.pretrained.bert import Bert
from estkit.pretrained.store import StoredEncoder
from estkit.pretrained.wordpiece import Tokenizer

ENCODERS = "sentence-transformers/all-MiniLM-L6-v2", "google-bert/bert-base-multilingual-cased"
FILES = (
    "sms_spam/SMSSpamCollection.gz",
    "trec/train_5500.label.gz",
    "goemotions/train.tsv.gz",
    "wnut17/train.conll.gz",
)
_LIMIT, _EMBEDDED = 256, 40
_PEER = """
import json, sys, torch, transformers
name, texts, some = json.load(sys.stdin)
split = transformers.AutoTokenizer.from_pretrained(name)
model = transformers.AutoModel.from_pretrained(name)
with torch.no_grad():
    vectors = [model(**split(t, return_tensors="pt"))[0][0].mean(0).tolist() for t in some]
json.dump([split(texts, add_special_tokens=False).input_ids, vectors], sys.stdout)
"""


def ours(name: str, texts: list[str], some: list[str]) -> tuple[list[list[int]], np.ndarray]:
    v1 = tf.compat.v1
    with tempfile.TemporaryDirectory() as scratch, tf.Graph().as_default(), v1.Session() as session:
        stored = StoredEncoder(name, scratch)
        bert = Bert(stored.description.architecture, 0)
        bert.start_from(stored.checkpoint)
        tokenizer = Tokenizer(stored.description.vocabulary)
        ids = tokenizer(tf.constant(texts))
        vectors = reading.text_vectors(tf.constant(some), tokenizer, bert.in_blocks, _LIMIT)
        session.run([v1.global_variables_initializer(), v1.tables_initializer()])
        return session.run(ids).to_list(), session.run(vectors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="see docs/accuracy.md")
    parser.add_argument("--torch", required=True)
    options = parser.parse_args()
    content = b"".join(gzip.decompress((options.data / name).read_bytes()) for name in FILES)
    texts = list(dict.fromkeys(content.decode(errors="replace").split("\n")))
    some = texts[:: len(texts) // _EMBEDDED]
    print("| Encoder | Texts with equal ids | Largest difference in an embedding |\n|---|--:|--:|")
    for name in ENCODERS:
        request = json.dumps([name, texts, some])
        answer = subprocess.check_output([options.torch, "-c", _PEER], input=request, text=True)
        (ids, vectors), (peer_ids, peer_vectors) = ours(name, texts, some), json.loads(answer)
        equal = sum(a == b for a, b in zip(ids, peer_ids, strict=True))
        print(f"| {name} | {equal:,} of {len(texts):,} | {abs(vectors - peer_vectors).max():.0e} |")


if __name__ == "__main__":
    main()
