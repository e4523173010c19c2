import socket
import tomllib

import numpy as np
import pandas as pd
import pytest
from scipy.io import loadmat

from actdecode.data import InputError
from actdecode.datasets import tarhan_konkle
from actdecode.fmri.betas.table import Table
from actdecode.store.runner import Runner


@pytest.fixture(autouse=True)
def _no_host(monkeypatch):
    """Any download goes to a loopback port that refuses it."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr(tarhan_konkle, "HOST", f"http://127.0.0.1:{closed.getsockname()[1]}")
        yield


def test_the_example_holds_the_released_betas_in_their_places(real_data, tmp_path):
    tarhan_konkle.write_example(tmp_path)
    settings = tomllib.loads((tmp_path / "study.toml").read_text())["responses"]
    responses = Table.model_validate(settings, context={"folder": tmp_path}).read(Runner())
    assert (responses.values.shape, responses.space.name) == ((13 * 120, 8125), "Talairach")

    i, j, k = loadmat(real_data / "tarhan-konkle/betas/VoxelCoordinates.mat")["coords"].T.astype(int) - 1
    column = {tuple(xyz): n for n, xyz in enumerate(responses.space.coordinates)}
    columns = [column[xyz] for xyz in zip(68 - 3 * k, 70 - 3 * i, 75 - 3 * j, strict=True)]
    for number in (1, 13):
        released = loadmat(real_data / f"tarhan-konkle/betas/SSBetas_Sub{number}.mat", simplify_cells=True)[
            "B"
        ]
        expected = np.hstack([released["set1"]["betas"], released["set2"]["betas"]]).T.astype(np.float32)
        np.testing.assert_array_equal(responses.subject(f"sub-{number:02}").values[:, columns], expected)

    stimuli = pd.read_csv(tmp_path / "stimuli.csv", keep_default_na=False)
    assert stimuli["stimulus"].tolist() == responses.subject("sub-01").label("stimulus").tolist()
    assert stimuli.groupby("role")["action"].nunique().to_dict() == {"": 39, "calibration": 21}
    assert all((tmp_path / file).is_file() for file in stimuli["file"])


def test_it_downloads_what_is_missing_and_keeps_what_the_user_changed(
    real_data, server, tmp_path, monkeypatch, capsys
):
    served, address = server
    for kind, origin in tarhan_konkle.ORIGINS.items():
        (served / origin).parent.mkdir(parents=True)
        (served / origin).symlink_to(real_data / "tarhan-konkle" / kind)
    monkeypatch.setattr(tarhan_konkle, "HOST", address)
    monkeypatch.setattr(tarhan_konkle, "SUBJECTS", [2])
    monkeypatch.setenv("ACTDECODE_DATA", str(tmp_path / "data"))
    example = tmp_path / "example"
    tarhan_konkle.write_example(example)
    assert all(remote.is_at(tmp_path / "data" / remote.name) for remote in tarhan_konkle.remotes().values())

    (example / "study.toml").write_text("# mine")
    (example / "responses.csv").unlink()
    tarhan_konkle.write_example(example)
    assert (example / "study.toml").read_text() == "# mine"
    assert (example / "responses.csv").is_file()
    assert "Kept your own 'study.toml' in" in capsys.readouterr().err


def test_with_no_network_it_says_which_files_to_put_where(tmp_path, monkeypatch):
    monkeypatch.setenv("ACTDECODE_DATA", str(tmp_path / "data"))
    with pytest.raises(InputError) as error:
        tarhan_konkle.write_example(tmp_path / "example")
    assert str(tmp_path / "data") in str(error.value)
    assert all(f"{r.name}  from  {r.url}" in str(error.value) for r in tarhan_konkle.remotes().values())
    assert not (tmp_path / "example").exists()
