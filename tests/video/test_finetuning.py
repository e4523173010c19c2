import shutil
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch

from actdecode.data import InputError
from actdecode.datasets.movies import render_movie
from actdecode.store.cache import Cache
from actdecode.store.runner import Runner
from actdecode.video import Backbone, Clip, Finetune, find_clips, finetune, published
from actdecode.video.finetuning import learner, loop
from actdecode.video.finetuning.examples import read_examples
from actdecode.video.finetuning.screening import screen
from actdecode.video.finetuning.team import Team

MOVES = ("approaching", "shaking")


def render(folder, takes):
    for number, action in enumerate(MOVES):
        for take in takes:
            render_movie(folder / action / f"{take}.mp4", action, seed=100 * number + take)
    return folder


def parts_of(source, stimuli=(), **recipe):
    team = Team(0, 1, torch.device("cpu"), 1)
    return screen(read_examples(source, ()), stimuli, Finetune(**recipe), Runner(), team)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return render(tmp_path_factory.mktemp("source"), range(3))


@pytest.fixture(scope="module")
def recipe(test_weights):
    """Four training clips in batches of three, so that the last batch leaves a second process idle."""
    return Finetune(weights=test_weights, frames=2, size=48, epochs=2, batch=3)


@pytest.fixture(scope="module")
def unbroken(source, recipe, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken") / "tuned.safetensors"
    return finetune(source, out, recipe, runner=Runner(Cache(), 1, "cpu"))


def test_quick_mode_learns_and_leaves_the_trunk_alone(test_weights, tmp_path, runner):
    # The split is given. A drawn one follows the files' bytes, which the encoder does not always repeat.
    render(tmp_path / "clips/train", range(24))
    render(tmp_path / "clips/val", range(24, 40))
    recipe = Finetune(weights=test_weights, quick=True, frames=8, size=128, epochs=12, rate=0.03)
    summary = finetune(tmp_path / "clips", tmp_path / "w.safetensors", recipe, runner=runner)
    assert summary.history[0].accuracy < 0.7 < 0.8 < summary.best.accuracy
    before, after = (
        published.build(Backbone(weights=w)).state_dict() for w in (test_weights, summary.weights)
    )
    assert all(torch.equal(after[key], before[key]) for key in before if not key.startswith(learner.NEW))
    assert after["attention.norm.weight"].any()


def test_the_best_epoch_is_a_backbone_s_weights(source, recipe, unbroken, runner, tmp_path):
    held = parts_of(source).validation
    copies = []
    for number, (seen, _) in enumerate(held):  # the same frames in a file that the weights do not know
        (tmp_path / f"{number}.mp4").write_bytes(seen.clip.path.read_bytes() + b"\0\0\0\x08free")
        copies.append(Clip(str(number), tmp_path / f"{number}.mp4"))
    features = Backbone(weights=unbroken.weights, engine="torch").extract(copies, runner)
    logits = torch.tensor(features.readout(features.layer("fc1")))
    loss = torch.nn.functional.cross_entropy(logits, torch.tensor([label for _, label in held]))
    assert (features.readout.classes, features.layer("fc1").shape) == (MOVES, (2, 128))
    assert float(loss) == pytest.approx(unbroken.best.loss, rel=1e-4)
    before, after = (
        published.build(Backbone(weights=w)).state_dict() for w in (recipe.weights, unbroken.weights)
    )
    changed = {
        key for key in before if not key.startswith(learner.NEW) and not torch.equal(before[key], after[key])
    }
    assert "stages.res2.0.a.conv.weight" in changed
    assert not any(".norm." in key for key in changed)


def test_weights_refuse_the_clips_that_shaped_them(source, unbroken):
    with pytest.raises(InputError, match="was fine-tuned on the stimuli 'approaching/0'"):
        Backbone(weights=unbroken.weights).check(find_clips(source)[:1])


def test_an_interrupted_run_resumes_to_the_same_weights(
    source, recipe, unbroken, runner, tmp_path, monkeypatch
):
    steps, step = [], learner.Learner.step

    def interrupted(*arguments):
        steps.append(len(steps))
        if len(steps) == 4:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(learner.Learner, "step", interrupted)
    monkeypatch.setattr(loop, "SAVE_EVERY", 0)
    out = tmp_path / "tuned.safetensors"
    with pytest.raises(KeyboardInterrupt):
        finetune(source, out, recipe, runner=runner)
    assert finetune(source, out, recipe, runner=runner).history == unbroken.history
    assert finetune(source, out, recipe, runner=runner).history == unbroken.history
    assert len(steps) == 5
    torch.testing.assert_close(*map(safetensors.torch.load_file, (out, unbroken.weights)), atol=0, rtol=0)
    with pytest.raises(InputError, match="does not come from these clips and settings"):
        finetune(source, out, recipe.model_copy(update={"non_local": False}), runner=runner)


def test_two_processes_train_as_one_does(source, recipe, unbroken, tmp_path):
    (tmp_path / "train.py").write_text(
        "import sys\n"
        "from actdecode.store.runner import Runner\n"
        "from actdecode.video import Finetune, finetune\n"
        "recipe = Finetune.model_validate_json(sys.argv[2])\n"
        "print(finetune(sys.argv[1], 'w.safetensors', recipe, runner=Runner(device='cpu')) is None)\n"
    )
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    launch += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    printed = subprocess.check_output([*launch, "train.py", source, recipe.model_dump_json()], cwd=tmp_path)
    assert (printed.count(b"True"), printed.count(b"False")) == (1, 1)
    two, one = map(safetensors.torch.load_file, (tmp_path / "w.safetensors", unbroken.weights))
    start = published.build(recipe.start).state_dict()
    name = "stages.res3.0.a.conv.weight"
    assert (two[name] - one[name]).norm() < 0.05 * (one[name] - start[name]).norm()
    torch.testing.assert_close(two, one, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("change", "message"), [({"train_batchnorm": True}, "BatchNorm folded"), ({"rate": 1e12}, "diverged")]
)
def test_a_ruinous_recipe_leaves_no_weights(source, recipe, runner, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        finetune(source, tmp_path / "tuned.safetensors", recipe.model_copy(update=change), runner=runner)
    assert not list(tmp_path.glob("tuned*"))


def test_stimuli_and_their_copies_are_refused(source, tmp_path):
    render_movie(tmp_path / "copy.mkv", "shaking", seed=101, size=160, frames=48)
    render_movie(tmp_path / "same scene.mp4", "bouncing", seed=101)
    assert parts_of(source, [Clip("other action", tmp_path / "same scene.mp4")]).training
    with pytest.raises(InputError, match=r"shaking.1\.mp4 is 'copy'"):
        parts_of(source, [Clip("copy", tmp_path / "copy.mkv")])
    with pytest.raises(InputError, match=r"approaching.2\.mp4 is 'part'"):
        parts_of(source, [Clip("part", source / "approaching" / "2.mp4", 0.5, 1)])


def test_unreadable_clips_are_listed_and_copies_share_a_part(source, tmp_path):
    folder = shutil.copytree(source, tmp_path / "clips")
    (folder / "shaking" / "broken.mp4").write_text("no video")
    for path in list(folder.glob("*/[0-9].mp4")):
        shutil.copy(path, path.with_stem(f"again {path.stem}"))
    parts = parts_of(folder)
    assert list(parts.unreadable) == ["shaking/broken.mp4"]
    assert (len(parts.training), len(parts.validation)) == (8, 4)
    assert not {seen.content for seen, _ in parts.training} & {seen.content for seen, _ in parts.validation}


def test_a_kinetics_table_finds_trimmed_and_whole_videos(tmp_path):
    for name in ["videos/a/-abc_000010_000020.mp4", "videos/whole.mkv"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "k400.csv").write_text(
        "label,youtube_id,time_start,time_end,split,is_cc\n"
        "Arm_wrestling,-abc,10,20,train,0\narchery,whole,5,15,val,0\narchery,gone,0,10,train,0\n"
        "archery,later,0,10,test,0\nyoga,other,0,10,train,0\n"
    )
    examples = read_examples(tmp_path / "k400.csv", ["arm wrestling", "archery"])
    assert [(e.clip.path.name, e.clip.span, e.label, e.split) for e in examples] == [
        ("-abc_000010_000020.mp4", (0, np.inf), "arm wrestling", "train"),
        ("whole.mkv", (5, 15), "archery", "validation"),
        ("gone_000000_000010.mp4", (0, np.inf), "archery", "train"),
    ]
    with pytest.raises(InputError, match="Did you mean 'archery'"):
        read_examples(tmp_path / "k400.csv", ["archer", "yoga"])


def test_folders_may_give_the_split(tmp_path):
    for name in ["train/a/1.mp4", "train/b/deeper/2.avi", "Val/a/3.mp4", "test/a/4.mp4"]:
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    found = sorted((e.clip.path.stem, e.label, e.split) for e in read_examples(tmp_path, ()))
    assert found == [("1", "a", "train"), ("2", "b", "train"), ("3", "a", "validation")]
    with pytest.raises(InputError, match="is in no class's folder"):
        read_examples(tmp_path / "train" / "a", ())
