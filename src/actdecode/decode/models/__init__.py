"""The models, and the setting that chooses one."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Discriminator, PlainSerializer, PlainValidator, Tag

from actdecode.decode.models.base import Model, Table
from actdecode.decode.models.knn import KNN
from actdecode.decode.models.mlp.estimator import MLP
from actdecode.decode.models.outside.estimator import Outside
from actdecode.decode.models.ridge import Ridge
from actdecode.decode.models.templates.estimator import Templates

KINDS: dict[str, type[Model]] = {model.kind: model for model in (Templates, Ridge, KNN, MLP, Outside)}


def _kind(value: Any) -> str:
    """Return the kind of a name, a table or a model. Any other object is taken for a classifier."""
    if isinstance(value, str):
        return value.strip().lower()
    if isinstance(value, dict):
        return _kind(str(value.get("kind", Templates.kind)))
    return value.kind if type(value) in KINDS.values() else Outside.kind


def _settings(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: setting for name, setting in value.items() if name != "kind"}
    return {} if isinstance(value, str) else value


_WITHOUT_KIND = BeforeValidator(_settings)

AnyModel = Annotated[
    Annotated[Templates, _WITHOUT_KIND, Tag("templates")]
    | Annotated[Ridge, _WITHOUT_KIND, Tag("ridge")]
    | Annotated[KNN, _WITHOUT_KIND, Tag("knn")]
    | Annotated[MLP, _WITHOUT_KIND, Tag("mlp")]
    | Annotated[Outside, PlainValidator(Outside.of), _WITHOUT_KIND, Tag("sklearn")],
    Discriminator(_kind),
    PlainSerializer(lambda model: model.table()),
]
"""A model's name, its table, the model itself, or any scikit-learn classifier."""


def describe_model(table: Table, target: str) -> str:
    """Return the sentences of a methods section for a model's table, and for what it predicted."""
    return KINDS[table["kind"]].describe(table, target)


__all__ = ["KNN", "MLP", "AnyModel", "Model", "Ridge", "Templates", "describe_model"]
