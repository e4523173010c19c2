import shutil

from actdecode.datasets import haxby


def test_each_run_is_downloaded_from_its_public_folder(real_data, server, tmp_path, monkeypatch):
    served, address = server
    for run in range(1, 13):
        public = served / haxby.ORIGIN / f"task001_run{run:03}"
        public.mkdir(parents=True)
        shutil.copyfile(real_data / f"haxby/run-{run:02}_bold.nii.gz", public / "bold_1slice.nii.gz")
        shutil.copyfile(real_data / f"haxby/run-{run:02}_events.tsv", public / "bold_events.tsv")
    monkeypatch.setattr(haxby, "HOST", address)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("ACTDECODE_DATA", str(tmp_path / "data"))

    runs, events = haxby.fetch_haxby()
    assert len(runs) == len(events) == 12
    for path in runs + events:
        assert path.parent == tmp_path / "data/haxby"
        assert path.read_bytes() == (real_data / "haxby" / path.name).read_bytes()
