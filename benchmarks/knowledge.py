"""Times a search of 100,000 chunks, with the query's embedding included, and measures its recall.

Embedding that many takes too long on a small machine. So a few thousand chunks of Python's own docstrings are embedded
for real, and each of the rest is one of those with a third of its words replaced and its vector moved: part of the way
to another real vector, plus noise. The queries are the first lines of other docstrings, embedded for real.
"""

import argparse
import ast
import os
import random
import statistics
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import numpy as np

from remit.core.home import Home
from remit.core.labels import Label
from remit.knowledge import catalogue, keywords
from remit.knowledge.base import Knowledge
from remit.knowledge.chunks import Chunk, split
from remit.knowledge.embedding import embedder
from remit.knowledge.lance import LanceStore
from remit.knowledge.settings import DEFAULT_MODEL, KnowledgeSettings
from remit.knowledge.store import Row

TARGET_MS = 100
TOP = 10


def docstrings():
    library, found = Path(sysconfig.get_path("stdlib")), set()
    for file in sorted(library.rglob("*.py")):
        if not {"site-packages", "test", "tests", "idle_test"} & set(file.relative_to(library).parts):
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                    found.add(ast.get_docstring(node) or "")
    return sorted(each for each in found if len(each) > 100)


def derive(texts, real, total):
    chance, noise = random.Random(0), np.random.default_rng(0)
    words, extra = " ".join(texts).split(), total - len(texts)
    parents, others = noise.integers(len(texts), size=(2, extra))
    moved = real[parents] + 0.6 * real[others]
    moved += noise.standard_normal(moved.shape, np.float32) * 0.4 / real.shape[1] ** 0.5
    moved /= np.linalg.norm(moved, axis=1, keepdims=True)
    reworded = [
        " ".join(chance.choice(words) if chance.random() < 1 / 3 else word for word in texts[each].split())
        for each in parents
    ]
    return texts + reworded, np.vstack([real, moved])


def fill(home, root, model, texts, vectors):
    """Store the chunks as `Knowledge.add` does, but with vectors that are made already."""
    base = Knowledge(home, root, KnowledgeSettings(model=model))
    (root / "empty.md").touch()
    base.add(root / "empty.md", Label())
    [path] = home.knowledge.glob("*/catalogue.db")
    with catalogue.opened(path) as record:
        folder = path.with_name(record.build().name)
        store = LanceStore(folder)
        for start in range(0, len(texts), 1000):
            chunks = [Chunk(text, line) for line, text in enumerate(texts[start : start + 1000], start)]
            document = catalogue.Document(str(root / f"{start}.md"), "", Label(), len(chunks))
            documents, ids = record.enter([(document, chunks)])
            store.add(list(map(Row, ids, vectors[start:], (keywords.terms(each.text) for each in chunks))))
            record.make_live(documents)
    store.tidy()
    return base, folder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chunks", type=int, default=100_000)
    parser.add_argument("--real", type=int, default=3000)
    parser.add_argument("--queries", type=int, default=200)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    options = parser.parse_args()
    model, pool = embedder(options.model), docstrings()
    random.Random(0).shuffle(pool)
    queries = [each.partition("\n")[0] for each in pool[: options.queries]]
    texts = [each.text for text in pool[options.queries :] for each in split(text, model.tokens, model.window)]
    texts, began = texts[: options.real], time.perf_counter()
    real = np.array(model.embed(texts))
    print(f"Embedded {len(texts):,} real chunks at {len(texts) / (time.perf_counter() - began):.0f} a second")
    texts, vectors = derive(texts, real, options.chunks)
    asked = dict(zip(queries, map(list, model.embed(queries)), strict=True))

    with tempfile.TemporaryDirectory() as scratch:
        home, root, began = Home(Path(scratch, "state")), Path(scratch).resolve(), time.perf_counter()
        base, folder = fill(home, root, options.model, texts, vectors)
        print(f"Stored and indexed {len(texts):,} in {time.perf_counter() - began:.0f} s")
        import lancedb

        table = lancedb.connect(folder).open_table("chunks")

        def bare(query):
            return table.search(asked[query]).distance_type("cosine").select(["id", "_distance"]).limit(TOP)

        runs = {
            "Knowledge.search": lambda query: base.search(query, TOP),
            "Embedding the query alone": lambda query: model.embed([query]),
            "Bare LanceDB vector query, on the same index": lambda query: bare(query).to_list(),
        }
        taken = {name: [] for name in runs}
        for query in asked:
            for name, run in runs.items():
                began = time.perf_counter()
                run(query)
                taken[name].append((time.perf_counter() - began) * 1000)
        for name, each in taken.items():
            median, high = statistics.median(each), statistics.quantiles(each, n=20)[-1]
            print(f"{name}: median {median:.1f} ms, 95th percentile {high:.1f} ms, first {each[0]:.0f} ms")
        print(f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")

        by_meaning = Knowledge(home, root, KnowledgeSettings(model=options.model, keyword_weight=0))
        shares = []
        for query, vector in asked.items():
            exact = np.argpartition(-(vectors @ np.array(vector, np.float32)), TOP)[:TOP]
            shares.append(len(set(exact) & {hit.line for hit in by_meaning.search(query, TOP)}) / TOP)
        print(f"Recall of the exact top {TOP} by meaning, over {len(shares)} queries: {statistics.mean(shares):.3f}")
    return int(statistics.quantiles(taken["Knowledge.search"], n=20)[-1] >= TARGET_MS)


if __name__ == "__main__":
    sys.exit(main())
