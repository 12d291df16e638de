"""A small random SmolVLM, against transformers with PyTorch."""

import base64
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from credax.lm import Request, Sampling, ScoreRequest
from credax.lm.local import LocalAgent
from credax.lm.local.model.vision import VisionEncoder
from tests.lm.checkpoints import chat, write_smolvlm

QUESTION, TEXT = "What is this?", "Some noise."


@pytest.fixture(scope="module")
def smolvlm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("smolvlm")
    reference, processor = write_smolvlm(folder)
    return LocalAgent("eyes", str(folder)), reference, processor


def noise(path, height=20, width=50):
    pixels = np.random.default_rng(list(path.name.encode())).integers(0, 256, (height, width, 3))
    Image.fromarray(pixels.astype(np.uint8)).save(path)
    return str(path)


def reference_inputs(processor, images):
    parts = [*({"type": "image"} for _ in images), {"type": "text", "text": QUESTION}]
    prompt = processor.apply_chat_template(chat(parts), add_generation_prompt=True)
    pictures = [[Image.open(image) for image in images]] if images else None
    return processor(text=[prompt], images=pictures, return_tensors="pt")


def total(agent, image, question=QUESTION):
    [[scores]] = agent.score([ScoreRequest(chat(question), [TEXT], [str(image)])])
    return scores.total


def test_scores_match_pytorch_for_each_requests_own_images(smolvlm, tmp_path):
    agent, reference, processor = smolvlm
    wide, other = noise(tmp_path / "wide.png"), noise(tmp_path / "other.jpg")
    tall = noise(tmp_path / "tall.webp", height=41, width=30)
    cases = [[wide], [other], [tall, wide], []]
    scored = agent.score([ScoreRequest(chat(QUESTION), [TEXT], images) for images in cases])
    text = processor.tokenizer.encode(TEXT)
    for images, [scores] in zip(cases, scored, strict=True):
        inputs = reference_inputs(processor, images)
        tokens = torch.cat([inputs["input_ids"], torch.tensor([text])], 1)
        logits = reference(tokens, pixel_values=inputs.get("pixel_values")).logits
        expected = logits[0, -len(text) - 1 : -1].log_softmax(-1)[range(len(text)), text]
        np.testing.assert_allclose(scores.logprobs, expected, atol=1e-3)


def test_it_writes_as_pytorch_does_and_encodes_an_image_once(smolvlm, tmp_path, monkeypatch):
    agent, reference, processor = smolvlm
    images = [noise(tmp_path / "a.png")]
    [reply] = agent.generate([Request(chat(QUESTION), 0, images)], Sampling(0, max_tokens=6))
    written = reference.generate(
        **reference_inputs(processor, images), max_new_tokens=6, do_sample=False
    )
    assert reply.text == processor.decode(written[0, -6:], skip_special_tokens=True)

    monkeypatch.setattr(VisionEncoder, "__call__", lambda *_: pytest.fail("encoded again"))
    [verdict] = agent.verdicts([Request(chat("Is it so?"), images=images)])
    assert 0 < verdict.value < 1


def test_an_image_is_read_as_a_viewer_shows_it(smolvlm, tmp_path):
    agent, _, _ = smolvlm
    figure = Image.new("L", (30, 20), "white")
    figure.paste(0, (3, 3, 20, 6))
    figure.paste(100, (3, 10, 8, 16))
    figure.save(tmp_path / "plain.png")
    expected = total(agent, tmp_path / "plain.png")

    grey = np.asarray(figure)
    ink = np.where(grey == 255, 0, grey)
    Image.fromarray(np.dstack([ink, (grey < 255) * 255]).astype(np.uint8)).save(tmp_path / "a.png")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "b.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    figure.rotate(90, expand=True).save(tmp_path / "c.png", exif=exif)
    data = base64.b64encode((tmp_path / "plain.png").read_bytes()).decode()
    for image in [*sorted(tmp_path.glob("?.png")), f"data:image/png;base64,{data}"]:
        assert total(agent, image) == pytest.approx(expected, abs=1e-4), image
    assert total(agent, tmp_path / "plain.png", "<image>") != pytest.approx(expected)


def test_a_bad_image_fails_alone(smolvlm, tmp_path):
    agent, _, _ = smolvlm
    good = noise(tmp_path / "good.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "good.png").read_bytes()[:200])
    (tmp_path / "text.png").write_text("no picture")
    causes = {
        tmp_path / "cut.png": "cannot be decoded",
        tmp_path / "text.png": "not a PNG",
        tmp_path / "gone.png": "cannot read",
        "http://127.0.0.1/a.png": "does not fetch",
        "data:image/png;base64,a": "not valid base64",
    }
    requests = [ScoreRequest(chat(QUESTION), [TEXT], [str(image)]) for image in [*causes, good]]
    *failed, [fine] = agent.score(requests)
    assert all(cause in f.reason for cause, [f] in zip(causes.values(), failed, strict=True))
    assert fine.total == pytest.approx(total(agent, good))


def test_image_size_sets_the_number_of_tiles_and_joins_the_identity(smolvlm, tmp_path):
    agent, _, _ = smolvlm
    coarse = LocalAgent("eyes", agent.model, image_size=16)
    request = Request(chat(QUESTION), images=[noise(tmp_path / "a.png")])
    assert coarse.verdicts([request])[0].prompt_tokens < agent.verdicts([request])[0].prompt_tokens
    assert coarse.identity != agent.identity


def test_text_and_images_are_scored_quietly_without_pytorch(smolvlm, tmp_path):
    agent, _, _ = smolvlm
    code = (
        "import sys; sys.modules['torch'] = None\n"
        "from credax.lm import ScoreRequest\n"
        "from credax.lm.local import LocalAgent\n"
        f"request = ScoreRequest({chat(QUESTION)}, [{TEXT!r}], sys.argv[2:])\n"
        "print(LocalAgent('a', sys.argv[1]).score([request])[0][0].total)"
    )
    image = noise(tmp_path / "a.png")
    command = [sys.executable, "-c", code, agent.model, image]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "PyTorch" not in done.stderr, done.stderr
    assert float(done.stdout) == pytest.approx(total(agent, image))
