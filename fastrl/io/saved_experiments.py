"""Fits, bandit results and comparisons of either, as a header and named arrays."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from fastrl import bandits, learning
from fastrl.core.archive import Header
from fastrl.core.errors import ModelError
from fastrl.io.saved_labels import decode_labels, decode_value, encode_labels, encode_value
from fastrl.learning.encoders import Features, RowLookup, Tiles
from fastrl.learning.environment import Environment
from fastrl.learning.known_model import KnownModel
from fastrl.learning.simulators import Simulated
from fastrl.linalg.csr import Rows
from fastrl.models.model import Model
from fastrl.models.saved_state import SavedState, expect

_COMPARISONS = {"bandits": bandits.Comparison, "learning": learning.Comparison}
_OUTLINE = ("dimensions", "sign")  # what is kept of an environment with no model, besides its size and discount


def is_experiment(item: Any) -> bool:
    return isinstance(item, bandits.Result | learning.Fit | bandits.Comparison | learning.Comparison)


class Writer:
    """Turns a result into JSON, in which each array is the name under which `arrays` has it."""

    def __init__(self, model_state: Callable[[Model], SavedState | None]) -> None:
        self.arrays: dict[str, Any] = {}
        self._model_state = model_state

    def header(self, item: Any) -> Header:
        for package, kind in _COMPARISONS.items():
            if isinstance(item, kind):
                results = [[name, self.header(result)] for name, result in item.items()]
                settings = [[name, self._setting(setting)] for name, setting in item.settings.items()]
                return {"comparison": package, "results": results, "settings": settings}
        fields = {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
        if isinstance(item, bandits.Result):
            return {"result": self._value(fields)}
        environment = self._environment(fields.pop("environment"))
        features = self._features(fields.pop("features"))
        for name, value in item.attributes.items():
            self._require_plain(name, value)
        return {"fit": self._value(fields), "environment": environment, "features": features}

    def _value(self, value: Any) -> Any:
        return encode_value(value, self.arrays)

    def _setting(self, setting: dict[str, Any]) -> Any:
        """What is no plain value, such as a schedule, is kept as its text."""
        plain = {name: value if np.isscalar(value) or value is None else repr(value) for name, value in setting.items()}
        return self._value(plain)

    def _require_plain(self, name: str, value: Any) -> None:
        try:
            encode_value(value, {})
        except ModelError as error:
            raise ModelError(f"{error}; to save the rest, first `del fit.attributes[{name!r}]`") from None

    def _environment(self, environment: Environment) -> Header:
        state = environment.model and self._model_state(environment.model)
        if isinstance(environment, KnownModel) and state:
            return {"model": state.header, "arrays": self._value(state.arrays), "start": self._value(environment.start)}
        names = ("n_states", "n_actions", "discount", *_OUTLINE)
        available = None if environment.available.all() else environment.available
        return {"outline": self._value({name: getattr(environment, name) for name in names} | {"available": available})}

    def _features(self, features: Features | None) -> Header | None:
        if features is None:
            return None
        encoder: Any = features.encoder
        parts = ("tiles", tuple(encoder)) if isinstance(encoder, Tiles) else ("rows", tuple(encoder.rows))
        key = f"features{len(self.arrays)}"
        return {
            "key": key,
            "labels": encode_labels(features.labels, key, self.arrays),
            "parts": self._value([parts, features[2:]]),
        }


def read(header: Header, arrays: dict[str, Any], read_model: Callable[[SavedState], Any]) -> Any:
    def value(saved: Any) -> Any:
        return decode_value(saved, arrays)

    if "comparison" in header:
        results = {name: read(result, arrays, read_model) for name, result in header["results"]}
        return _COMPARISONS[header["comparison"]](results, {name: value(saved) for name, saved in header["settings"]})
    if "result" in header:
        return bandits.Result(**value(header["result"]))

    saved = header["environment"]
    environment: Environment
    if "model" in saved:
        model = read_model(SavedState(saved["model"], value(saved["arrays"])))
        environment = KnownModel(model, model.discount, value(saved["start"]), exploring_starts=False)
    else:
        outline = value(saved["outline"])
        others = {name: outline.pop(name) for name in _OUTLINE}
        environment = Simulated(**outline)
        vars(environment).update(others)
    fit = value(header["fit"])
    features = header["features"] and _read_features(header["features"], arrays, environment, fit["tables"])
    return learning.Fit(**fit, environment=environment, features=features)


def _read_features(saved: Header, arrays: dict[str, Any], environment: Environment, tables: list[Any]) -> Features:
    """Kernels index by what is read here, so it is checked."""
    (kind, parts), sizes = decode_value(saved["parts"], arrays)
    labels = decode_labels(saved["labels"], saved["key"], arrays)
    features = Features(Tiles(*parts) if kind == "tiles" else RowLookup(Rows(*parts)), labels, *sizes)
    expect(all(table.shape[1] == labels.size for table in tables), "the weights")
    if isinstance(features.encoder, Tiles):
        low, per_unit, tiles, points = features.encoder
        expect(tiles > 0 and labels.size == features.most_active * (tiles + 1) ** len(low), "the tilings")
        shape = (0, 0) if environment.dimensions else (environment.n_states, len(low))
        expect(points.shape == shape and environment.dimensions in (0, len(low)), "the tiled points")
        expect(
            per_unit.shape == low.shape and all(np.isfinite(part).all() for part in (low, per_unit, points)),
            "the tiles",
        )
    else:
        matrix = Rows(*parts).to_scipy(labels.size)
        matrix.check_format()
        expect(
            matrix.shape[0] == environment.n_states and np.diff(parts[0]).max() <= features.most_active, "the features"
        )
    return features
