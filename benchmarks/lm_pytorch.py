"""The peer of benchmarks/lm.py: transformers with PyTorch, used in the usual ways."""

import math
import os
from pathlib import Path

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForCausalLM, GenerationConfig

from credax.lm import Sampling

Question = tuple[list[int], list[list[int]]]


class Peer:
    """From a checkpoint's folder, or with random weights from its settings."""

    def __init__(self, source: Path | dict, dtype: str, device: str, statistics: bool):
        if device == "cuda" and not torch.cuda.is_available():
            raise SystemExit("PyTorch sees no GPU: install its CUDA build, or pass --alone")
        # The cores that JAX uses, whatever OMP_NUM_THREADS says.
        linux = hasattr(os, "sched_getaffinity")
        torch.set_num_threads(len(os.sched_getaffinity(0)) if linux else os.cpu_count())
        torch.set_grad_enabled(False)
        self.device, self.statistics = device, statistics
        if isinstance(source, dict):
            with torch.device(device):
                model = AutoModelForCausalLM.from_config(
                    AutoConfig.for_model(**source), dtype=dtype
                )
        else:
            model = AutoModelForCausalLM.from_pretrained(source, dtype=dtype).to(device)
        self.model = model.eval()
        # No end token, so that both sides write the same number of tokens.
        self.model.generation_config = GenerationConfig(pad_token_id=0)
        self.generate([[1, 2, 3]], Sampling(max_tokens=2))

    @torch.inference_mode()
    def score_batched(self, questions: list[Question]) -> list[np.ndarray]:
        """A forward pass for each question, over its prompt joined to each candidate."""
        scores = []
        for prompt, texts in questions:
            # Padding on the right needs no mask, which lets attention take its fastest kernel.
            tokens = self._padded([prompt + text for text in texts])
            logits = self.model(tokens, use_cache=False).logits
            for row, text in zip(logits, texts, strict=True):
                scores.append(self._scores(row[len(prompt) - 1 :], text))
        return scores

    @torch.inference_mode()
    def score_shared(self, questions: list[Question]) -> list[np.ndarray]:
        """The prompt once, then the candidates as a batch on copies of its cache."""
        scores = []
        for prompt, texts in questions:
            cache = self.model(self._padded([prompt[:-1]]), logits_to_keep=1).cache
            cache.batch_repeat_interleave(len(texts))
            tokens = self._padded([prompt[-1:] + text[:-1] for text in texts])
            logits = self.model(tokens, cache=cache).logits
            scores += [self._scores(row, text) for row, text in zip(logits, texts, strict=True)]
        return scores

    @torch.inference_mode()
    def generate(self, prompts: list[list[int]], sampling: Sampling) -> list[list[int]]:
        tokens = self._padded([prompt[::-1] for prompt in prompts]).flip(1)
        mask = self._padded([[1] * len(prompt) for prompt in prompts]).flip(1)
        drawn = {"temperature": sampling.temperature, "top_p": sampling.top_p, "top_k": 0}
        written = self.model.generate(
            tokens,
            attention_mask=mask,
            max_new_tokens=sampling.max_tokens,
            **({"do_sample": True, **drawn} if sampling.temperature else {"do_sample": False}),
        )
        return written[:, tokens.shape[1] :].tolist()

    def _padded(self, rows: list[list[int]]) -> torch.Tensor:
        width = max(map(len, rows))
        return torch.tensor([row + [0] * (width - len(row)) for row in rows], device=self.device)

    def _scores(self, logits: torch.Tensor, text: list[int]) -> np.ndarray:
        log_p = logits[: len(text)].float().log_softmax(-1)
        columns = [log_p.gather(1, torch.tensor(text, device=self.device)[:, None])[:, 0]]
        if self.statistics:
            p = log_p.exp()
            columns += [
                -torch.einsum("tv,tv->t", p, log_p),
                1 - torch.linalg.vector_norm(p, dim=-1) ** 2,
                -math.log(p.shape[1]) - log_p.mean(-1),
            ]
        return torch.stack(columns, 1).cpu().numpy()
