"""`ced serve` under load: each client sends one sentence, and the next as soon as that is answered.

    python -m benchmarks.serve MODEL CORPUS [CLIENTS [SECONDS]]

Exits with 1 if a request is lost or wrongly answered, or if memory grows in the second half of the time.
"""

import json
import random
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import psutil

from ced.deployment.predict.evaluation import sentences_to_score

MAX_GROWTH = 1.05


def client(port: int, texts: list[str], seconds: float, seed: int) -> list[float]:
    """Each request's latency, or NaN if its answer was not the one for its text."""
    connection, rng, latencies = HTTPConnection("127.0.0.1", port, timeout=60), random.Random(seed), []
    end = time.perf_counter() + seconds
    while (started := time.perf_counter()) < end:
        text = rng.choice(texts)
        connection.request(
            "POST", "/predict", json.dumps({"text": text}), {"Content-Type": "application/json"}
        )
        is_right = json.load(connection.getresponse()).get("text") == text
        latencies.append(time.perf_counter() - started if is_right else np.nan)
    return latencies


def behind_an_article(port: int, texts: list[str]) -> float:
    """A sentence's worst latency while the server reads an article of about 80 kB."""
    article = " ".join(random.Random(0).choices(texts, k=5000)).encode("ascii", "ignore")[:80_000].decode()
    latencies: list[float] = []
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(client, port, [article], 0.01, seed=0)
        while not reading.done():
            latencies += client(port, texts, 0.01, seed=len(latencies))
    return float(np.max(latencies))


def describe(clients: int, seconds: float, latencies: np.ndarray) -> None:
    median, high, highest = 1000 * np.nanpercentile(latencies, [50, 95, 99])
    print(
        f"{clients} client(s): {len(latencies):,} requests, {np.isnan(latencies).sum()} lost, "
        f"{len(latencies) / seconds:.1f} a second. "
        f"Median {median:.0f} ms, p95 {high:.0f} ms, p99 {highest:.0f} ms."
    )


def main() -> int:
    model, corpus, *numbers = sys.argv[1:]
    clients, seconds = (*map(int, numbers), *(64, 60)[len(numbers) :])
    texts = [sentence.text for sentence in sentences_to_score(Path(corpus), None)[0]]
    command = [sys.executable, "-m", "ced", "serve", model, "--port", "0"]
    launched = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            port = int(re.findall(r"127\.0\.0\.1:(\d+)", server.stderr.readline())[0])
            client(port, texts, 0.01, seed=0)
            print(f"The first answer comes {time.perf_counter() - launched:.1f} s after the command.")
            describe(1, 5, np.array(client(port, texts, 5, seed=0)))
            print(f"Behind an article, a sentence waits up to {behind_an_article(port, texts):.2f} s.")
            memory, started = [], time.perf_counter()
            with ThreadPoolExecutor(clients) as pool:
                running = [pool.submit(client, port, texts, seconds, seed) for seed in range(clients)]
                for _ in range(6):
                    time.sleep(seconds / 6)
                    memory.append(psutil.Process(server.pid).memory_info().rss / 1e6)
            latencies = np.concatenate([future.result() for future in running])
            describe(clients, time.perf_counter() - started, latencies)
        finally:
            server.terminate()
    print("The server's memory, in MB:", *(f"{size:.0f}" for size in memory))
    return int(np.isnan(latencies).any() or memory[-1] > MAX_GROWTH * memory[2])


if __name__ == "__main__":
    sys.exit(main())
