"""Scoring and decoding, beside transformers with PyTorch on the same tokens.

python -m benchmarks.lm DATA/pools/gsm8k_openai.jsonl
python -m benchmarks.lm --random 8b --questions 64 --new-tokens 256
"""

import argparse
import itertools
import os
import time
import zlib
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from credax.answers import clean_text
from credax.inputs import read_questions
from credax.lm import Sampling
from credax.lm.checkpoint import Checkpoint
from credax.lm.local.decoding import generate_tokens
from credax.lm.local.devices import Devices, device_memory
from credax.lm.local.model.config import Config
from credax.lm.local.model.decoder import Decoder
from credax.lm.local.scoring import score_tokens
from credax.lm.local.weights import attention_kernel, load_decoder
from credax.lm.tokenizer import Tokenizer
from credax.runs.stages.prompts import Prompts

Question = tuple[list[int], list[list[int]]]

LLAMA_8B = {
    "model_type": "llama",
    "vocab_size": 128_256,
    "hidden_size": 4096,
    "intermediate_size": 14_336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 8192,
    "rope_theta": 500_000.0,
}
SMOLLM2_135M = LLAMA_8B | {
    "vocab_size": 49_152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "tie_word_embeddings": True,
}
# From this size on, random weights are drawn on the device, which first has to compile for it.
LARGE = 10**8
RANDOM = {
    "8b": LLAMA_8B,
    "135m": SMOLLM2_135M,
    "small": LLAMA_8B | {"vocab_size": 8192, "hidden_size": 256, "intermediate_size": 896},
}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pool", nargs="?", type=Path, help="recorded answers; else random tokens")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--random", choices=RANDOM, help="random weights, with no download")
    parser.add_argument("--layers", type=int, help="layers of the random model")
    parser.add_argument("--dtype", choices=["float32", "bfloat16"])
    parser.add_argument("--questions", type=int, default=6, help="to score; 0 skips scoring")
    parser.add_argument("--batch", type=int, default=8, help="replies decoded at once")
    parser.add_argument("--new-tokens", type=int, default=64, help="a reply; 0 skips decoding")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--alone", action="store_true", help="leave PyTorch out")
    parser.add_argument(
        "--light-peer", action="store_true", help="spare PyTorch the three per-token statistics"
    )
    args = parser.parse_args()
    if args.pool and args.random:
        parser.error("a random model has no tokenizer with which to read a pool")
    return args


def random_decoder(config: Config, dtype: str, devices: Devices) -> Decoder:
    def fetch(name: str, shape: tuple[int, ...], axis: int | None) -> jax.Array:
        seed = zlib.crc32(name.encode())
        if config.parameters < LARGE:
            noise = np.random.default_rng(seed).standard_normal(shape, np.float32)
        else:
            noise = jax.random.normal(jax.random.key(seed), shape)
        tensor = (0.02 * noise + ("norm" in name)).astype(jnp.dtype(dtype))
        return jax.device_put(tensor, devices.weight_sharding(shape, axis))

    return Decoder(config, fetch, attention_kernel(config, dtype, devices))


def recorded_questions(pool: Path, tokenizer: Tokenizer, count: int) -> list[Question]:
    """The tokens that `credax run` would score."""
    questions = []
    for question in read_questions(pool, limit=count):
        prompt = tokenizer.prompt(Prompts().opening(question))
        texts = (tokenizer.text(clean_text(each.text))[0] for each in question.candidates)
        questions.append((prompt, [text for text in texts if text]))
    return questions


def random_questions(vocab: int, count: int) -> list[Question]:
    """Lengths like those of GSM8K with four candidates."""
    rng = np.random.default_rng(0)

    def tokens(fewest: int, most: int) -> list[int]:
        return rng.integers(0, vocab, rng.integers(fewest, most)).tolist()

    return [(tokens(60, 140), [tokens(60, 180) for _ in range(4)]) for _ in range(count)]


def race(title: str, tokens: int, contestants: dict[str, Callable], repeats: int) -> dict:
    """Prints each one's best time, taken in turns so that a busy machine slows them alike.

    On a CPU the ratio is of CPU time, which other programs disturb less than the clock.
    """
    started = time.perf_counter()
    contestants["credax"]()
    print(f"\n{title}; credax's first call, which compiles: {time.perf_counter() - started:.1f} s")
    times, results = {name: [] for name in contestants}, {}
    for _, (name, work) in itertools.product(range(repeats), contestants.items()):
        wall, cpu = time.perf_counter(), time.process_time()
        results[name] = work()
        times[name].append((time.perf_counter() - wall, time.process_time() - cpu))
    print(f"{'':24}{'seconds':>9}{'CPU s':>9}{'tokens/s':>10}{'credax is':>11}")
    best = {name: np.min(taken, axis=0) for name, taken in times.items()}
    for name, (wall, cpu) in best.items():
        wall_ratio, cpu_ratio = best[name] / best["credax"]
        times_as_fast = cpu_ratio if jax.default_backend() == "cpu" else wall_ratio
        ratio = "" if name == "credax" else f"{times_as_fast:.2f}x"
        print(f"{name:24}{wall:9.2f}{cpu:9.2f}{tokens / wall:10.0f}{ratio:>11}")
    return results


def main() -> None:
    args = arguments()
    # PyTorch shares the GPU.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    devices = Devices.local(devices=jax.local_devices()[:1])
    dtype = args.dtype or ("float32" if devices.cpu else "bfloat16")
    if args.random:
        source = RANDOM[args.random] | ({"num_hidden_layers": args.layers} if args.layers else {})
        config = Config.from_json(source)
        needed = config.parameters * np.dtype(dtype).itemsize * (1 if args.alone else 2)
        if needed > device_memory():
            raise SystemExit(f"The weights need {needed / 1e9:.0f} GB; try --alone or --layers")
        decoder = random_decoder(config, dtype, devices)
    else:
        checkpoint = Checkpoint.find(args.model)
        source, config = checkpoint.folder, Config.from_json(checkpoint.settings)
        decoder = load_decoder(checkpoint, config, dtype, devices)
    count = max(args.questions, args.batch)
    if args.pool:
        questions = recorded_questions(args.pool, Tokenizer(checkpoint), count)
    else:
        questions = random_questions(config.vocab, count)
    peer = None
    if not args.alone:
        from benchmarks.lm_pytorch import Peer

        peer = Peer(source, dtype, "cpu" if devices.cpu else "cuda", not args.light_peer)
    print(
        f"{'random' if args.random else args.model}: {config.parameters / 1e6:,.0f}M parameters, "
        f"{dtype}, {jax.local_devices()[0].device_kind}"
    )

    if scored := questions[: args.questions]:
        pairs = [(prompt, text) for prompt, texts in scored for text in texts]
        tokens = sum(len(text) for _, text in pairs)
        contestants = {"credax": lambda: dict(score_tokens(decoder, devices, pairs))}
        if peer:
            contestants["PyTorch, batched"] = lambda: peer.score_batched(scored)
            contestants["PyTorch, prompt shared"] = lambda: peer.score_shared(scored)
        title = f"Scoring {len(pairs)} candidates, {tokens:,} tokens"
        results = race(title, tokens, contestants, args.repeats)
        ours = results.pop("credax")
        if peer and not args.random:
            gaps = (abs(ours[i][:, 0] - r[i][:, 0]).max() for r in results.values() for i in ours)
            print(f"Largest difference of a token's log-probability: {max(gaps):.1e}")

    prompts = [prompt for prompt, _ in questions[: args.batch]]
    for temperature in (0, 0.7) if args.new_tokens else ():
        sampling = Sampling(temperature, top_p=0.9, max_tokens=args.new_tokens)
        work = decoder, devices, prompts, range(len(prompts)), sampling, set(), device_memory()
        contestants = {"credax": lambda work=work: dict(generate_tokens(*work))}
        if peer:
            contestants["PyTorch, generate"] = lambda s=sampling: peer.generate(prompts, s)
        title = f"Decoding {len(prompts)} x {args.new_tokens} tokens at temperature {temperature}"
        results = race(title, len(prompts) * args.new_tokens, contestants, args.repeats)
        if peer and not args.random and not temperature:
            same = sum(results["PyTorch, generate"][i] == r for i, r in results["credax"].items())
            print(f"Replies with the same tokens: {same} of {len(prompts)}")


if __name__ == "__main__":
    main()
