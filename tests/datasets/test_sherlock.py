import pandas as pd

from actdecode import load_study
from actdecode.cli import main
from actdecode.datasets import sherlock


def test_the_example_downloads_the_authors_files_and_reads_their_scenes(
    real_data, server, tmp_path, monkeypatch
):
    served, address = server
    monkeypatch.setattr(sherlock, "HOST", address)
    monkeypatch.setattr(sherlock, "SUBJECTS", ["s1", "s5"])
    for name, remote in sherlock.remotes().items():
        (public := served / remote.url.removeprefix(f"{address}/")).parent.mkdir(parents=True, exist_ok=True)
        public.symlink_to(real_data / "sherlock" / name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("ACTDECODE_DATA", str(tmp_path / "data"))
    main(["example", "sherlock", str(example := tmp_path / "example")])
    for events in "movie/events", "recall/s5_events":
        published = pd.read_csv(real_data / "sherlock" / f"{events}.tsv", sep="\t")
        written = pd.read_csv(example / f"{events}.csv")
        assert written.sort_values("onset").values.tolist() == published.sort_values("onset").values.tolist()
    counts = {
        study.stem: len(load_study(study).responses.plan().subject("s1")) for study in example.glob("*.toml")
    }
    assert counts == {"study": 50, "windows": 328, "recall": 77, "places": 328, "descriptions": 98}
