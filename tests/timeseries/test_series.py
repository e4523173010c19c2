import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat
from scipy.signal import lfilter

from actdecode.data import InputError
from actdecode.fmri.timeseries import TimeSeries, recordings
from actdecode.fmri.timeseries.settings import Sampling
from actdecode.fmri.timeseries.stretches import no_events, stretches
from actdecode.store.cache import Cache
from actdecode.store.runner import Runner

EVENTS = "onset,duration,trial_type\n0,8,walk\n8,12,talk\n20,10,sit\n30,10,walk\n"
SPANS = [(0, 4), (4, 10), (10, 15), (15, 20)]


def noise(seed=0, volumes=20, voxels=6):
    return (100 + np.random.default_rng(seed).normal(size=(volumes, voxels))).astype(np.float32)


def means(series, spans=SPANS):
    scaled = (series - np.nanmean(series, axis=0)) / np.nanstd(series, axis=0)
    return np.array([np.nanmean(scaled[first:stop], axis=0) for first, stop in spans])


def assert_same_patterns(found, expected, **options):
    """Each sample is also scaled for its length."""
    found, expected = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (found, expected))
    np.testing.assert_allclose(found, expected, **options | {"atol": 1e-3})


@pytest.fixture
def source(tmp_path):
    """Return a source of one file, or of the given table, beside `a.npy` and `b.npy`."""
    np.save(tmp_path / "a.npy", noise(0))
    np.save(tmp_path / "b.npy", noise(1))

    def make(events=EVENTS, runs="s1,1,a.npy,events.csv", columns="", **settings):
        (tmp_path / "events.csv").write_text(events)
        (tmp_path / "runs.csv").write_text(f"subject,run,file,events{columns}\n{runs}\n")
        return TimeSeries(**{"timeseries": tmp_path / "runs.csv", "tr": 2, "lag": 0} | settings)

    return make


def read(source):
    return source.read(Runner(workers=1))


def test_events_are_means_of_scaled_volumes_and_are_planned(source):
    series = source(runs="s1,1,a.npy,events.csv,old\ns2,1,b.npy,events.csv,young", columns=",age")
    responses = read(series)
    assert_same_patterns(responses.values, np.r_[means(noise(0)), means(noise(1))], atol=1e-4)
    pd.testing.assert_frame_equal(series.plan().samples, responses.samples)
    row = responses.samples.iloc[5]
    assert row[["action", "onset", "duration", "volumes", "age"]].tolist() == ["talk", 8, 12, "6", "young"]
    assert row["stimulus"] == responses.label("stimulus")[1] == "run 1, 0008-0020 s"


def test_raw_means_and_percentages(source):
    raw = np.array([noise()[first:stop].mean(axis=0) for first, stop in SPANS])
    np.testing.assert_allclose(read(source(scaling="none")).values, raw, rtol=1e-5)
    np.testing.assert_allclose(
        read(source(scaling="percent")).values, 100 * (raw / noise().mean(0) - 1), atol=1e-3
    )


@pytest.mark.parametrize("lasting", [0, 0.7])
def test_the_size_of_a_mean_of_noise_does_not_tell_its_length(source, tmp_path, lasting):
    np.save(tmp_path / "a.npy", lfilter([1], [1, -lasting], noise(0, 250, 2000) - 100, axis=0)[50:])
    sizes = read(source("onset,duration\n0,100\n100,4\n104,20\n124,276\n")).values.std(axis=1)
    np.testing.assert_allclose(sizes, 1, atol=0.08)


def test_the_lag_moves_the_volumes_but_not_the_onsets(source):
    responses = read(source(lag=4))
    assert_same_patterns(responses.values, means(noise(), [(2, 6), (6, 12), (12, 17), (17, 20)]), atol=1e-4)
    assert responses.samples["onset"].tolist() == [0, 8, 20, 30]


@given(st.floats(0.5, 3), st.floats(3, 20), st.floats(0, 6), st.integers(30, 90))
def test_windows_take_each_volume_once_and_stay_in_the_run(tr, window, lag, volumes):
    _, spans = stretches(no_events(), volumes, tr, Sampling(window=window, lag=lag))
    assert (spans[1:, 0] == spans[:-1, 1]).all() and (spans <= volumes).all()
    assert (abs(np.diff(spans) - window / tr) < 1.001).all()


def test_windows_are_their_own_actions_and_take_the_labels_that_cover_them(source):
    events = "onset,duration,trial_type,said\n0,8,walk,Hello\n8,12,talk;walk,How are you\n20,14,sit,\n34,6,n/a,Bye\n"
    samples = source(events, window=10, text_columns="said").plan().samples
    assert samples["action"].tolist() == samples["stimulus"].tolist() and samples["action"].is_unique
    assert samples["trial_type"].tolist() == ["walk", "talk;walk", ""]
    assert samples["said"].tolist() == ["Hello\nHow are you", "How are you", "Bye"]
    assert source(events, window=10, action_column="trial_type").plan().label("action")[1] == "talk;walk"


def test_annotations_as_they_are(source):
    events = 'From (TR),To (TR),Who \n1,4,"John, Mary"\n5,10," mary ,John"\n,,Nobody\n11,15,\n16,20,Mary\n'
    columns = {"onset_column": "From (TR)", "end_column": "To (TR)", "action_column": "Who", "separator": ","}
    responses = read(source(events, time_unit="volumes", count_from=1, **columns))
    assert_same_patterns(responses.values, means(noise()), atol=1e-4)
    assert responses.label("action").tolist() == ["John;Mary", "John;Mary", "", "Mary"]
    clock = source("onset,end\n0:00,0:08\n00:00:08.0,0:20\n20,30\n0:30,0:40\n", end_column="end")
    np.testing.assert_array_equal(read(clock).values, responses.values)


def test_tiers_with_the_same_volumes_are_one_sample(source):
    assert source(EVENTS + "8.1,12,wave\n").plan().label("action").tolist() == [
        "walk",
        "talk;wave",
        "sit",
        "walk",
    ]


def test_a_joined_file_is_split_and_each_run_scaled_by_itself(source, tmp_path):
    np.save(tmp_path / "a.npy", np.r_[noise(0)[:10], 5 * noise(0)[10:]])
    expected = np.r_[means(noise()[:10], SPANS[:2]), means(noise()[10:], [(0, 5), (5, 10)])]
    with_runs = "onset,duration,trial_type,run\n0,8,walk,1\n8,12,talk,1\n20,10,sit,2\n30,10,walk,2\n"
    ranges = {
        "runs": "s1,1,a.npy,events.csv,1,10\ns1,2,a.npy,events.csv,11,",
        "columns": ",first_volume,last_volume",
    }
    twice = {"runs": "s1,1,a.npy,events.csv\ns1,2,a.npy,events.csv"}
    for events, table in (with_runs, {}), (with_runs, twice), (EVENTS, ranges):
        responses = read(source(events, **table))
        assert_same_patterns(responses.values, expected, atol=1e-4)
        assert responses.samples[["run", "onset"]].to_numpy().tolist() == [
            ["1", 0],
            ["1", 8],
            ["2", 0],
            ["2", 10],
        ]


def test_one_table_may_hold_the_events_of_several_files(source):
    events = "onset,duration,trial_type,run\n0,20,a,01\n20,20,b,01\n0,20,c,02\n20,20,d,02\n"
    plan = source(events, "s1,2,a.npy,events.csv\ns1,1,b.npy,events.csv").plan()
    assert plan.label("action").tolist() == ["c", "d", "a", "b"]


def test_people_who_recall_other_things_at_one_time_share_no_stimulus(source, tmp_path):
    (tmp_path / "other.csv").write_text(EVENTS.replace("talk", "run"))
    plan = source(runs="s1,1,a.npy,events.csv\ns2,1,b.npy,other.csv").plan()
    plan.require_labels()
    assert plan.samples["stimulus"].nunique() == 5


@pytest.mark.parametrize("filler", [np.nan, 0, "last"])
def test_missing_stretches_and_ragged_lengths(source, tmp_path, filler):
    padded = noise(1)
    padded[14:] = padded[14] if filler == "last" else filler
    padded[:, 5] = 7
    np.save(tmp_path / "a.npy", noise(0)[:16])
    np.save(tmp_path / "b.npy", padded)
    responses = read(source(runs="s1,1,a.npy,events.csv\ns2,1,b.npy,events.csv", keep_volumes=True))
    expected = np.r_[means(noise(0)[:16], SPANS[:3]), means(noise(1)[:14], SPANS[:3])]
    assert_same_patterns(responses.values, expected[:, :5], atol=1e-4)
    assert responses.label("volumes").tolist() == ["4", "6", "5", "4", "6", "4"]
    np.testing.assert_allclose(
        [np.nanmean(own, axis=0) for own in responses.series], expected[:, :5], atol=3e-3
    )
    assert any("6 in b.npy" in note for note in responses.notes)


def test_every_format_gives_the_same_brain(source, tmp_path):
    inside = np.isin(np.arange(12), [0, 1, 3, 6, 8, 11]).reshape(3, 2, 2)
    volumes = np.zeros((3, 2, 2, 20), np.float32)
    volumes[inside] = noise().T
    nib.save(nib.Nifti1Image(inside.astype("u1"), np.eye(4)), tmp_path / "mask.nii")
    nib.save(nib.Nifti1Image(volumes, np.eye(4)), tmp_path / "a.nii.gz")
    by_columns = volumes.reshape(12, 20, order="F")[inside.ravel("F")]
    for name, matrix in ("wide", by_columns), ("tall", by_columns.T), ("grid", volumes):
        savemat(tmp_path / f"{name}.mat", {"data": matrix, "tr": 2})
    pd.DataFrame(noise()).to_csv(tmp_path / "a.csv")
    pd.DataFrame(noise(), columns=list("uvwxyz")).to_csv(
        tmp_path / "comma.csv", sep=";", decimal=",", index=False
    )
    np.savetxt(tmp_path / "a.txt", noise())
    for file in "a.npy", "a.nii.gz", "wide.mat", "tall.mat", "grid.mat", "a.csv", "comma.csv", "a.txt":
        responses = read(source(runs=f"s1,1,{file},events.csv", mask=tmp_path / "mask.nii"))
        assert_same_patterns(responses.values, means(noise()), atol=1e-4, err_msg=file)
        assert responses.space.index.tolist() == np.flatnonzero(inside).tolist()
    assert len(read(source(runs="s1,1,a.nii.gz,events.csv")).space) == 6
    assert len(read(source(runs="s1,1,wide.mat,events.csv")).space) == 6
    with pytest.raises(InputError, match="volumes_in"):
        source(runs="s1,1,wide.mat,", window=10).plan()


def test_each_file_is_read_once_and_new_labels_read_nothing(source, tmp_path, monkeypatch):
    runner, work, loaded = Runner(Cache(tmp_path / "cache"), workers=1), recordings._average, []
    monkeypatch.setattr(
        recordings, "_average", lambda one, keep: loaded.append(one.source.name) or work(one, keep)
    )
    runs = "s1,1,a.npy,events.csv\ns2,1,b.npy,events.csv"
    source(runs=runs).read(runner)
    np.save(tmp_path / "b.npy", noise(2))
    assert "jog" in source(EVENTS.replace("walk", "jog"), runs).read(runner).label("action")
    assert loaded == ["a.npy", "b.npy", "b.npy"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"runs": "s1,1,a.npy,events.csv\ns2,1,a.npy,events.csv"}, "line 3 names a.npy again"),
        ({"runs": "s1,1,a.npy,events.csv\ns1,01,b.npy,events.csv"}, "both s1's run '1'"),
        ({"runs": "s1,1,a.npy,"}, "line 2 names no 'events'"),
        ({"runs": "s1,1,c.npy,events.csv"}, "line 2: there is no file"),
        ({"events": "start,stop\n0,1\n"}, "onset_column"),
        ({"events": "onset,duration\n0,8\n8,\n"}, "line 3: 'duration' is empty"),
        ({"events": "onset,duration\n0,8000\n8000,9000\n20000,5000\n30000,9000\n"}, "milliseconds"),
        (
            {"events": "onset,duration\n" + "".join(f"{n % 10 * 2},2\n" for n in range(20))},
            "line 12: .* start again",
        ),
        ({"action_column": "trial"}, "Did you mean 'trial_type'"),
        ({"window": 100}, "shorter than one window"),
        ({"window": 1}, "window = 1 is shorter than the 2 s between volumes"),
        ({"events": "onset,duration,trial_type\n0,40,rest\n"}, "a.npy has no event within it"),
    ],
)
def test_bad_input_is_refused_by_the_plan(source, given, message):
    with pytest.raises(InputError, match=message):
        source(**given).plan()


def test_surfaces(source, tmp_path):
    sides = [
        nib.cifti2.BrainModelAxis.from_surface(range(3), 3, f"Cortex{side}") for side in ("Left", "Right")
    ]
    nib.save(
        nib.Cifti2Image(noise(), (nib.cifti2.SeriesAxis(0, 2, 20), sides[0] + sides[1])),
        tmp_path / "a.dtseries.nii",
    )
    for side, half in zip("LR", np.split(noise(), 2, axis=1), strict=True):
        image = nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(row) for row in half])
        nib.save(image, tmp_path / f"a_hemi-{side}.func.gii")
    for files in ["a.dtseries.nii"], ["a_hemi-R.func.gii", "a_hemi-L.func.gii"]:
        responses = read(source(runs="\n".join(f"s1,1,{file},events.csv" for file in files)))
        assert_same_patterns(responses.values, means(noise()))
        assert len(responses.space.meshes) == 2


@pytest.mark.parametrize("file", ["a.tsv", "a.csv", "a.xlsx"])
@pytest.mark.parametrize("header", [True, False])
def test_blank_cells_in_a_table_keep_their_volume_and_their_voxel(source, tmp_path, file, header):
    series = noise()
    series[5] = series[12, 0] = np.nan
    np.save(tmp_path / "a.npy", series)
    table = pd.DataFrame(series, columns=list("uvwxyz"))
    if file == "a.xlsx":
        table.to_excel(tmp_path / file, index=False, header=header)
    else:
        table.to_csv(tmp_path / file, sep="\t" if file == "a.tsv" else ",", index=False, header=header)
    expected, found = read(source()), read(source(runs=f"s1,1,{file},events.csv"))
    assert found.space.index.tolist() == [1, 2, 3, 4, 5]
    np.testing.assert_allclose(found.values, expected.values, atol=1e-3)


def test_separators_that_pad_every_line_are_not_voxels(source, tmp_path):
    """MATLAB's ``save -ascii -tabs`` ends each line with a tab. pandas starts a header with one."""
    np.savetxt(tmp_path / "matlab.txt", noise(), delimiter="\t", newline="\t\n")
    pd.DataFrame(noise()).to_csv(tmp_path / "pandas.tsv", sep="\t")
    for file, mark in ("named.tsv", "\t"), ("named.csv", ","):
        rows = [mark.join(map(str, row)) + mark for row in noise()]
        (tmp_path / file).write_text("\n".join([mark.join("uvwxyz"), *rows, "\t"]))
    for file in "matlab.txt", "pandas.tsv", "named.tsv", "named.csv":
        responses = read(source(runs=f"s1,1,{file},events.csv"))
        assert responses.space.shape == (6,)
        assert_same_patterns(responses.values, means(noise()))


def test_the_cache_sees_both_files_of_an_image(source, tmp_path):
    runner = Runner(Cache(tmp_path / "cache"), workers=1)
    for seed in 0, 1:
        nib.save(nib.Nifti1Pair(noise(seed).T.reshape(3, 2, 1, 20), np.eye(4)), tmp_path / "a.hdr")
        assert_same_patterns(source(runs="s1,1,a.hdr,events.csv").read(runner).values, means(noise(seed)))


def test_the_cache_sees_which_side_of_a_square_matrix_is_time(source, tmp_path):
    runner, series = Runner(Cache(tmp_path / "cache"), workers=1), noise(voxels=20)
    np.save(tmp_path / "a.npy", series)
    assert_same_patterns(source().read(runner).values, means(series))
    assert_same_patterns(source(volumes_in="columns").read(runner).values, means(series.T))


def test_events_that_fall_outside_their_own_run_are_reported(source):
    rows = "-20,4,early,1", "0,8,walk,1", "18,2,late,1", "20,8,sit,2", "28,6,walk,2", "38,2,last,2"
    plan = source("\n".join(["onset,duration,trial_type,run", *rows]), lag=4).plan()
    assert plan.label("action").tolist() == ["walk", "sit", "walk"]
    (note,) = [note for note in plan.notes if "outside the run" in note]
    assert "'events.csv, line 2', 'events.csv, line 4', 'events.csv, line 7'." in note


@pytest.mark.parametrize("setting", [{"strip": "_cropped"}, {"run_column": "half"}])
def test_settings_that_are_only_for_betas_are_refused(source, setting):
    with pytest.raises(ValueError, match=f"'{next(iter(setting))}' is for betas"):
        source(**setting)
