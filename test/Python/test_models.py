"""Whole models through the backend, against eager PyTorch."""

import copy
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from torch.testing import assert_close

from kernelfuse.torch import Backend
from models import MAY_BE_LEFT

MODELS = {
    "gpt2": lambda: transformers.GPT2LMHeadModel(transformers.GPT2Config(
        vocab_size=97, n_positions=64, n_embd=32, n_layer=2, n_head=4, bos_token_id=0, eos_token_id=0,
        resid_pdrop=0, embd_pdrop=0, attn_pdrop=0)),
    "mamba": lambda: transformers.MambaForCausalLM(transformers.MambaConfig(
        vocab_size=97, hidden_size=32, state_size=8, num_hidden_layers=2)),
    "llama": lambda: transformers.LlamaForCausalLM(transformers.LlamaConfig(
        vocab_size=97, hidden_size=32, intermediate_size=80, num_hidden_layers=2, num_attention_heads=4,
        num_key_value_heads=2)),
    "convnext": lambda: transformers.ConvNextForImageClassification(transformers.ConvNextConfig(
        hidden_sizes=[8, 16], depths=[1, 1], num_stages=2, num_labels=5)),
}  # fmt: skip


def draw_inputs(name, length, device):
    if name == "convnext":
        images = torch.randn(2, 3, 2 * length, 2 * length, device=device)
        return {"pixel_values": images, "labels": torch.randint(5, (2,), device=device)}
    tokens = torch.randint(97, (2, length), device=device)
    return {"input_ids": tokens, "labels": tokens, "use_cache": False}


def run(model, forward, inputs):
    model.zero_grad()
    output = forward(**inputs)
    output.loss.backward()
    return output.logits, output.loss, {name: p.grad for name, p in model.named_parameters()}


@pytest.mark.parametrize("name", MODELS)
def test_outputs_and_gradients_match(place, name):
    torch._dynamo.reset()
    torch.manual_seed(0)
    theirs = MODELS[name]().to(place.device)
    ours, backend = copy.deepcopy(theirs), Backend()
    compiled = torch.compile(ours, backend=backend)
    # The second length makes the shapes dynamic.
    for length in (8, 11) if place.name != "sim" else (8,):
        inputs = draw_inputs(name, length, place.device)
        assert_close(run(ours, compiled, inputs), run(theirs, theirs, inputs), rtol=1e-4, atol=1e-5)
    assert backend.fused.total() > 200
    assert [op for op in backend.launched_by_torch if not re.fullmatch(MAY_BE_LEFT, op)] == []


def run_example(place, name, *options):
    if place.name == "sim":
        pytest.skip("too long for the simulator")
    script = Path(__file__).resolve().parents[2] / "examples" / name
    done = subprocess.run(
        [sys.executable, script, f"--device={place.device}", *options],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("run", ["inductor+loop", "kernelfuse"])
def test_the_min_gru_example_learns(place, run):
    sizes = ["--batch=16", "--length=16", "--width=32", "--steps=60", f"--only={run}"]
    done = run_example(place, "train_min_gru.py", *sizes)
    first, last = map(float, done.stdout.splitlines()[-1].split()[-2:])
    assert last < first / 2


def test_the_mamba_example_learns_with_either_scan(place):
    sizes = ["--batch=4", "--length=8", "--width=8", "--steps=80", "--rate=0.05"]
    done = run_example(place, "train_mamba.py", *sizes)
    losses = [tuple(map(float, pair)) for pair in re.findall(r"loss (\S+) to (\S+),", done.stdout)]
    assert len(losses) == 2, done.stderr
    assert all(last < first - 0.2 for first, last in losses), losses


def test_the_actor_critic_example_learns(place):
    done = run_example(place, "train_actor_critic.py")
    first, last, best = map(float, re.findall(r"\d\.\d+", done.stdout))
    assert first < best / 4 < 0.8 * best < last
