"""A real checkpoint's token log-probabilities in Flax, beside transformers with PyTorch.

python -m benchmarks.lm_parity HuggingFaceTB/SmolLM3-3B
python -m benchmarks.lm_parity HuggingFaceTB/SmolVLM-256M-Instruct --image figure.png

Each side runs in float32 in a process of its own, so that one copy of the weights is in memory.
That is 4 bytes a parameter, beside the mapped files: SmolLM3-3B peaks at 19 GB.
"""

import argparse
import multiprocessing
import sys
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

import numpy as np

from credax.lm import ScoreRequest
from credax.lm.checkpoint import Checkpoint

TOLERANCE = 1e-3
QUESTION = "Which is longer?"
TEXT = "The top line is 3 × 4 = 12 pixels longer."
# SmolLM3's template then leaves out its long preamble, and with it today's date.
SYSTEM = {"role": "system", "content": "Be brief. /system_override"}


def in_flax(model: str, image: str | None, image_size: int | None) -> np.ndarray:
    from credax.lm.local import LocalAgent

    agent = LocalAgent("flax", model, dtype="float32", image_size=image_size)
    chat = [SYSTEM, {"role": "user", "content": QUESTION}]
    [[scores]] = agent.score([ScoreRequest(chat, [TEXT], [image] if image else [])])
    return scores.logprobs


def in_pytorch(model: str, image: str | None, image_size: int | None) -> np.ndarray:
    import torch
    import transformers
    from PIL import Image

    checkpoint = Checkpoint.find(model)
    checkpoint.weight_files()
    folder = checkpoint.folder
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    content = [{"type": "image"}, {"type": "text", "text": QUESTION}] if image else QUESTION
    chat = [SYSTEM, {"role": "user", "content": content}]
    prompt = tokenizer.apply_chat_template(
        chat, tokenize=False, add_generation_prompt=True, enable_thinking=False
    )
    if image:
        size = {"size": {"longest_edge": image_size}} if image_size else {}
        processor = transformers.AutoProcessor.from_pretrained(model, backend="pil", **size)
        inputs = processor(text=[prompt], images=[[Image.open(image)]], return_tensors="pt")
        loader = transformers.AutoModelForImageTextToText
    else:
        inputs = tokenizer(prompt, add_special_tokens=False, return_tensors="pt")
        loader = transformers.AutoModelForCausalLM
    text = tokenizer.encode(TEXT, add_special_tokens=False)
    tokens = torch.cat([inputs["input_ids"], torch.tensor([text])], 1)
    pixels = {"pixel_values": inputs["pixel_values"]} if image else {}
    network = loader.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    with torch.inference_mode():
        logits = network(tokens, **pixels).logits[0, -len(text) - 1 : -1]
    return logits.log_softmax(-1)[range(len(text)), text].numpy()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="a hub name or a folder")
    parser.add_argument("--image", help="a picture to go with the question")
    parser.add_argument("--image-size", type=int, help="as `image_size` in a panel file")
    args = parser.parse_args()
    found = []
    for side in (in_flax, in_pytorch):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            work = process.submit(side, args.model, args.image, args.image_size)
            try:
                found.append(work.result())
            except BrokenExecutor:
                sys.exit(f"{side.__name__} was killed. Is there memory for the weights in float32?")
    difference = np.abs(found[0] - found[1]).max()
    print(f"Largest difference over {len(found[0])} tokens: {difference:.1e}")
    return 0 if difference < TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
