"""Our models as scikit-learn estimators, and scikit-learn's estimators as our models."""

import tomllib

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC, SVR, LinearSVC
from sklearn.utils.estimator_checks import check_estimator

from actdecode import (
    KNN,
    MLP,
    ActionClassifier,
    Decoder,
    InputError,
    Ridge,
    Simulation,
    Study,
    Templates,
    load_decoder,
    load_study,
    run_study,
)
from actdecode.report.methods import describe_methods
from actdecode.store.digest import digest

EVERYONE, FEATURES = Simulation(
    subjects=5, actions=6, shape=(5, 5, 5), action_signal=2, individuality=0.3
).simulate()
TRAIN, PERSON = EVERYONE[EVERYONE.label("subject") != "sim-01"], EVERYONE.subject("sim-01")


class Centroids(ClassifierMixin, BaseEstimator):
    """A user's own model, which can only predict."""

    def __init__(self, power=2):
        self.power = power

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.means_ = np.array([X[y == name].mean(axis=0) for name in self.classes_])
        return self

    def predict(self, X):
        return self.classes_[(np.abs(X[:, None] - self.means_) ** self.power).sum(axis=2).argmin(axis=1)]

    def describe(self):
        return "It named the nearest centroid."


@pytest.fixture
def study(tmp_path):
    np.save(tmp_path / "betas.npy", EVERYONE.values)
    table = EVERYONE.samples[["subject", "stimulus", "action"]]
    table.assign(file="betas.npy", index=range(len(table))).to_csv(tmp_path / "responses.csv", index=False)

    def load(model, *overrides):
        (tmp_path / "study.toml").write_text(f'responses.table = "responses.csv"\ndecoders.a.model = {model}')
        return load_study(tmp_path, overrides).decoders["a"].model

    return load


@pytest.mark.filterwarnings("ignore:Estimator .* does not inherit")
@pytest.mark.parametrize(
    "model", [Templates(), Ridge(), KNN(), MLP((16, 16), epochs=3, rate=0.03), ActionClassifier()], ids=repr
)
def test_our_models_pass_scikit_learn_s_checks_and_leave_their_input(model):
    check_estimator(model, on_skip=None)
    values = TRAIN.values + 5
    model.fit(values, TRAIN.label("action")).predict(values)
    np.testing.assert_array_equal(values, TRAIN.values + 5)


def test_ridge_is_scikit_learn_s_ridge_classifier():
    ours, theirs = (
        model(alpha=9).fit(TRAIN.values, TRAIN.label("action")) for model in (Ridge, RidgeClassifier)
    )
    np.testing.assert_allclose(2 * ours.coef_, theirs.coef_, atol=1e-4)  # its targets are -1 and 1


@pytest.mark.parametrize(
    "model",
    [LinearSVC(), GaussianNB(), Centroids(), SGDClassifier(), SVC(decision_function_shape="ovo")],
    ids=repr,
)
def test_any_classifier_decodes_repeatably_with_sensible_probabilities(model):
    first, second = (Decoder(model=model).fit(TRAIN).predict(PERSON, batch=True) for _ in range(2))
    right = np.mean(first.idxmax(axis=1).to_numpy() == PERSON.label("action"))
    assert first.equals(second) and not hasattr(model, "classes_")
    assert right > 0.6 and abs(first.max(axis=1).mean() - right) < 0.35


@pytest.mark.parametrize("actions", [2, 3])
@pytest.mark.parametrize(
    "settings",
    [
        {"model": "ridge", "components": 9},
        {"model": "ridge", "target": "features", "head": 8},
        {"model": LogisticRegression(), "components": 9},
        {"model": make_pipeline(StandardScaler(), SelectKBest(k=30), PCA(5, whiten=True), LinearSVC())},
        {},
    ],
    ids=["ridge", "features", "logistic", "pipeline", "default"],
)
def test_coefficients_are_the_slope_of_the_log_odds(settings, actions):
    train = TRAIN[(TRAIN.label("action") <= f"action 0{actions}") & (TRAIN.label("set") == "1")]
    fitted = Decoder(**settings).fit(train, FEATURES)
    logs = np.log(fitted.predict(PERSON, videos="same").to_numpy())
    linear = fitted.prepare(PERSON) @ fitted.coef_.T
    assert np.corrcoef(logs[:, 0] - logs[:, 1], linear[:, 0] - linear[:, 1])[0, 1] > 0.9999
    assert Decoder(model="knn").fit(train).coef_ is None


def test_pairwise_weights_become_one_row_for_each_action():
    fitted = Decoder(model=SVC(kernel="linear")).fit(TRAIN)
    named = np.array(fitted.actions)[(fitted.prepare(PERSON, True) @ fitted.coef_.T).argmax(axis=1)]
    assert np.mean(named == PERSON.label("action")) > 0.8


def test_every_parameter_and_line_of_code_is_in_the_cache_s_key():
    def written(body):
        scope = {"Centroids": Centroids, "__name__": "notebook"}
        exec(f"class Mine(Centroids):\n def predict(self, X): return super().predict({body})", scope)
        return scope["Mine"]()

    def models():
        yield from (LinearSVC(), LinearSVC(C=2), Centroids(), Centroids(1), written("X"), written("-X"))
        yield from (GridSearchCV(SVC(), {"C": [1]}, cv=KFold(folds)) for folds in (2, 3))
        yield from (make_pipeline(FunctionTransformer(lambda x, k=k: x**k), SVC()) for k in (1, 2))
        yield from (GaussianNB(priors=np.eye(2000)[k]) for k in (1000, 1001))

    keys, again = ([digest(Decoder(model=model)) for model in models()] for _ in range(2))
    assert keys == again and len(set(keys)) == len(keys)


def test_toml_names_a_classifier_or_a_pipeline(study):
    linear = '{ kind = "sklearn", class = "sklearn.svm.LinearSVC", C = 0.5, class_weight = { Run = 2 } }'
    assert study(linear) == Decoder(model=LinearSVC(C=0.5, class_weight={"Run": 2})).model
    assert study(linear, "decoders.a.model.C=3").estimator.C == 3
    steps = (
        '[{ class = "sklearn.decomposition.PCA", n_components = 5 }, { class = "sklearn.svm.SVC", C = 2 }]'
    )
    model = study(f'{{ kind = "sklearn", steps = {steps} }}')
    assert model == Decoder(model=make_pipeline(PCA(5), SVC(C=2))).model
    assert Decoder(model=model.table()).model.table() == model.table()


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('class = "sklearn.svm.LinearSCV"', "Did you mean .*'LinearSVC'"),
        ('class = "sklearn.svm.LinearSVC", tolerance = 1', "unexpected keyword argument 'tolerance'"),
        ('class = "sklearn.svm.LinearSVC", C = -1', "'C' parameter"),
        ('class = "sklearn.svm.SVR"', "not a classifier"),
        ('class = "sklearn.datasets.load_files"', "not a scikit-learn estimator"),
        ('class = "sklearn.utils.Bunch"', "not a scikit-learn estimator"),
        ('class = "collections.Counter"', "ACTDECODE_RUN_CODE=1"),
        ('class = "sklearn.pipeline.Pipeline", steps = [], memory = "."', "ACTDECODE_RUN_CODE=1"),
        ("C = 1", "name the classifier"),
    ],
)
def test_a_wrong_or_unsafe_table_is_refused(study, table, words):
    with pytest.raises(InputError, match=f"decoders.a.model: .*{words}"):
        study(f'{{ kind = "sklearn", {table} }}')


@pytest.mark.parametrize("model", [SVR(), LinearSVC, 3])
def test_what_is_no_classifier_is_refused(model):
    with pytest.raises(InputError, match="classifier"):
        Decoder.of(model)


def test_a_model_from_outside_runs_through_a_study_and_its_methods(study, tmp_path):
    study('"ridge"')
    evaluation = {"protocols": ["new-subject"], "permutations": 0}
    source, decoders = {"table": tmp_path / "responses.csv"}, {"mine": {"model": Centroids(power=1)}}
    results = run_study(Study(responses=source, evaluation=evaluation, decoders=decoders), ["mine"])
    assert results.get("mine").scores()["top1"].mean() > 0.6
    assert "Centroids(power=1). It named the nearest centroid." in str(describe_methods(results))
    results.save(tmp_path / "results")
    recorded = tomllib.loads((tmp_path / "results/settings.toml").read_text())["decoders"]["mine"]["model"]
    assert recorded["class"].endswith("Centroids") and recorded["power"] == 1


@pytest.mark.parametrize(
    "model", [SVC(), make_pipeline(SelectKBest(), PCA(5), LogisticRegression())], ids=repr
)
def test_a_classifier_of_plain_arrays_is_saved(model, tmp_path):
    fitted = Decoder(model=model).fit(TRAIN)
    fitted.save(tmp_path / "file")
    assert load_decoder(tmp_path / "file").predict(PERSON).equals(fitted.predict(PERSON))


def test_other_classifiers_are_not_saved_and_a_file_imports_nothing_unasked(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"cannot be saved.*Tree"):
        Decoder(model=RandomForestClassifier(2)).fit(TRAIN).save(tmp_path / "file")
    Decoder(model=Centroids()).fit(TRAIN).save(tmp_path / "file")
    with pytest.raises(InputError, match="ACTDECODE_RUN_CODE"):
        load_decoder(tmp_path / "file")
    monkeypatch.setenv("ACTDECODE_RUN_CODE", "1")
    assert load_decoder(tmp_path / "file").predict(PERSON).shape == (12, 6)
