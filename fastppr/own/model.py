"""A trained model as plain arrays, and its file.

The file is safetensors, which holds no code. Its metadata has `format`, `format_version` and, from
version 3, `checksum`. The byte tensor `description` is JSON with everything that is not an array,
and `classes` has the classes in their own type, as an Arrow record batch.
Every version ever written must stay readable, and keep its meaning.
"""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import safetensors
import safetensors.numpy
import scipy.sparse as sp

from fastppr._files import atomic_path
from fastppr.own import version_1
from fastppr.own.member import Calibration, Member
from fastppr.own.outputs import check_output
from fastppr.own.scaling import Scaling
from fastppr.reading import Encoder
from fastppr.reading.keywords import CLASSIFICATION, REGRESSION

FORMAT, FORMAT_VERSION = "fastppr-model", 3
_DESCRIBED = ("method", "classes", "directed", "labels", "task")
_ARRAYS = ("fingerprints", "witnesses", "targets", "units")
_SCALINGS: dict[str, type] = {"standard": Scaling, "version 1": version_1.FirstScaling}


@dataclass(frozen=True, eq=False)
class Model:
    """A blend of `members`, with the way in which their features were read and scaled.

    A model that spreads labels holds them, by node id. `witnesses` and `fingerprints` have a
    number for each of those nodes' edges and features, which show whether an id kept its meaning.

    >>> from fastppr import own
    >>> model = own.train([("a", "b"), ("c", "d")], {"a": "red", "d": "blue"}).model
    >>> model.method, model.classes, model.labels
    ('auto', ['red', 'blue'], {'a': 0, 'd': 1})
    """

    method: str
    classes: list[str]
    directed: bool
    members: list[Member]
    labels: dict[str, int] = field(default_factory=dict)  # id to place in `classes` or `targets`
    encoder: Encoder | None = None
    scaling: Scaling | version_1.FirstScaling | None = None
    fingerprints: np.ndarray | None = None
    inputs: Sequence[Path] = ()  # These are not saved.
    typed_classes: pa.ChunkedArray | None = None  # `classes` in the type that they came in.
    calibration: Calibration | None = None  # Versions 1 and 2 have none, and no witnesses.
    witnesses: np.ndarray | None = None
    task: str = CLASSIFICATION
    targets: np.ndarray | None = None  # These two are the table and the units of the other tasks.
    units: np.ndarray | None = None

    def __repr__(self) -> str:
        return f"<{self}, holding {len(self.labels):,} labels>"

    def __str__(self) -> str:
        kind = (
            "for regression" if self.task == REGRESSION else f"with {len(self.classes):,} classes"
        )
        return f"a model of {self.method}, {kind}"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one safetensors file, atomically and never over an input."""
        check_output(path, self.inputs)
        description = {name: getattr(self, name) for name in _DESCRIBED}
        description["members"] = [vars(m) | {"weights": len(m.weights)} for m in self.members]
        description["calibration"] = self.calibration and vars(self.calibration)
        tensors = {name: getattr(self, name) for name in _ARRAYS}
        if self.typed_classes is not None:
            batch = pa.record_batch({"class": self.typed_classes.combine_chunks()})
            parts = {"classes.schema": batch.schema.serialize(), "classes": batch.serialize()}
            tensors |= {name: np.frombuffer(part, np.uint8) for name, part in parts.items()}
        for number, member in enumerate(self.members):
            tensors |= {f"member.{number}.{at}": w for at, w in enumerate(member.weights)}
        if self.encoder and self.scaling:
            (kind,) = (name for name, cls in _SCALINGS.items() if isinstance(self.scaling, cls))
            description |= {"encoder": self.encoder.state(), "scaling": kind}
            tensors |= {f"scaling.{name}": value for name, value in vars(self.scaling).items()}
        tensors["description"] = np.frombuffer(json.dumps(description).encode(), np.uint8)
        # safetensors writes an array's memory as it lies, so it must lie in row order.
        arrays = {name: np.ascontiguousarray(v) for name, v in tensors.items() if v is not None}
        metadata = {"format": FORMAT, "format_version": str(FORMAT_VERSION)}
        metadata["checksum"] = _checksum(arrays, FORMAT_VERSION)
        with atomic_path(path) as target:
            target.write_bytes(safetensors.numpy.save(arrays, metadata))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Model":
        """Read a file that this release or an earlier one saved."""
        open(path, "rb").close()  # This raises the system's own message for a missing file.
        try:
            with safetensors.safe_open(path, "numpy") as file:
                metadata = file.metadata() or {}
                if metadata.get("format") != FORMAT:
                    raise ValueError("it was not written by fastppr")
                version = int(metadata["format_version"])
                if version <= FORMAT_VERSION:
                    names = file.keys()
                    tensors = {name: file.get_tensor(name) for name in names}
                    checked = version >= 3 or "checksum" in metadata
                    if checked and metadata.get("checksum") != _checksum(tensors, version):
                        raise ValueError("its checksum does not match")
                    return _read(tensors, version, path)
        except (safetensors.SafetensorError, LookupError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged or is not a saved model: {error}") from None
        raise ValueError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade fastppr"
        )


def _checksum(tensors: dict[str, np.ndarray], version: int) -> str:
    """SHA-256 of the version, and then of each tensor's name, type, shape and bytes, by name."""
    digest = hashlib.sha256(str(version).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(json.dumps([name, tensor.dtype.name, tensor.shape]).encode())
        digest.update(tensor.tobytes())
    return digest.hexdigest()


def _read(tensors: dict[str, np.ndarray], version: int, path: str | os.PathLike[str]) -> Model:
    description = json.loads(tensors["description"].tobytes())
    fields = (version_1.model_fields if version == 1 else _model_fields)(description, tensors)
    model = Model(**fields, inputs=[Path(path).resolve()])
    if not (all(np.isfinite(tensor).all() for tensor in tensors.values()) and _works(model)):
        raise ValueError("its parts do not fit together")
    return model


def _model_fields(description: dict[str, Any], tensors: dict[str, np.ndarray]) -> dict[str, Any]:
    description = {"task": CLASSIFICATION} | description  # Version 2 has none.
    fields = {name: description[name] for name in _DESCRIBED}
    fields |= {"members": []} | {name: tensors.get(name) for name in _ARRAYS}
    if "classes" in tensors:
        schema = pa.ipc.read_schema(pa.py_buffer(tensors["classes.schema"]))
        batch = pa.ipc.read_record_batch(pa.py_buffer(tensors["classes"]), schema)
        batch.validate(full=True)
        fields["typed_classes"] = pa.chunked_array([batch.column(0)])
    if description.get("calibration"):
        fields["calibration"] = Calibration(**description["calibration"])
    for number, member in enumerate(description["members"]):
        weights = [tensors[f"member.{number}.{at}"] for at in range(member["weights"])]
        fields["members"].append(Member(**member | {"weights": weights}))
    if "encoder" in description:
        parts = {n.removeprefix("scaling."): t for n, t in tensors.items() if "scaling." in n}
        fields["scaling"] = _SCALINGS[description["scaling"]](**parts)
        fields["encoder"] = Encoder.from_state(description["encoder"])
    return fields


def _works(model: Model) -> bool:
    """Whether the labels name classes, and the model predicts for a graph of two nodes."""
    from fastppr.own.learn.inputs import Inputs
    from fastppr.own.learn.scoring import predicted, scores
    from fastppr.own.learn.tasks import BY_NAME

    classes, features = len(model.classes), None
    rows = classes if model.targets is None else len(model.targets)
    if not set(dict(model.labels).values()) <= set(range(rows)) or not model.members:
        return False
    if any(
        a is not None and len(a) != len(model.labels) for a in (model.fingerprints, model.witnesses)
    ):
        return False
    try:
        numbers = [(m.factor, m.factor_without_labels) for m in model.members]
        if not np.isfinite(
            np.hstack([*numbers, *astuple(model.calibration or Calibration())])
        ).all():
            return False
        if model.encoder and model.scaling:
            features = model.scaling(np.ones((2, model.encoder.width), np.float32))
        task = BY_NAME[model.task](model.classes, model.targets, model.units)
        inputs, labels = (
            Inputs(sp.eye_array(2, format="csr"), features, task, "cpu"),
            np.array([0, -1]),
        )
        predicted(inputs, [], model.calibration, labels)
        return all(scores(inputs, m, labels).shape == (2, classes) for m in model.members)
    except (RuntimeError, IndexError, ValueError):
        return False
