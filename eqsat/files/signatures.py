"""The ways into a MetaGraph: its signatures, and the ops that a loader runs first."""

from collections.abc import Mapping
from dataclasses import dataclass

from eqsat.graphs.names import Edge
from eqsat.tfapi import AssetFileDef, MetaGraphDef, TensorInfo

DEFAULT_SIGNATURE = "serving_default"
INIT_SIGNATURE = "__saved_model_init_op"
TRAIN_SIGNATURE = "__saved_model_train_op"
MAIN_OP = "saved_model_main_op"
LEGACY_INIT_OP = "legacy_init_op"
TABLE_INITIALIZERS = "table_initializer"
ASSETS = "saved_model_assets"
ASSET_PATHS = "asset_filepaths"


@dataclass(frozen=True)
class Signature:
    """Keys to tensors (`.name`, `.dtype`, `.tensor_shape`).

    A sparse or composite tensor appears as its parts: `key/indices`, `key/values`, `key/0`.
    """

    tags: tuple[str, ...]
    key: str
    inputs: Mapping[str, TensorInfo]
    outputs: Mapping[str, TensorInfo]


def signatures_of(meta: MetaGraphDef) -> list[Signature]:
    """The signatures that a client can call, the default one first."""
    keys = set(meta.signature_def) - {INIT_SIGNATURE, TRAIN_SIGNATURE}
    tags, defined = tuple(meta.meta_info_def.tags), meta.signature_def
    return [
        Signature(tags, key, _parts(defined[key].inputs), _parts(defined[key].outputs))
        for key in sorted(keys, key=lambda key: (key != DEFAULT_SIGNATURE, key))
    ]


def rename_tensors(info: TensorInfo, names: Mapping[str, str]) -> None:
    """Point a signature's entry, and the parts of a composite one, at other tensors."""
    if info.HasField("coo_sparse"):
        for field, name in info.coo_sparse.ListFields():
            setattr(info.coo_sparse, field.name, names[name])
    elif info.HasField("composite_tensor"):
        for component in info.composite_tensor.components:
            rename_tensors(component, names)
    else:
        info.name = names[info.name]


def main_op(meta: MetaGraphDef) -> str | None:
    """The node that TensorFlow's loaders run once the variables are restored."""
    names = collection(meta, MAIN_OP) or collection(meta, LEGACY_INIT_OP)
    if INIT_SIGNATURE in meta.signature_def:
        names = [info.name for info in meta.signature_def[INIT_SIGNATURE].outputs.values()]
    return Edge.parse(names[0]).node if names else None


def collection(meta: MetaGraphDef, key: str) -> list[str]:
    return list(meta.collection_def[key].node_list.value) if key in meta.collection_def else []


def assets_of(meta: MetaGraphDef) -> dict[str, str]:
    """The tensors that a loader feeds with a path, and the file in `assets/` for each."""
    assets = list(meta.asset_file_def)
    if not assets and ASSETS in meta.collection_def:
        packed = meta.collection_def[ASSETS].any_list.value
        assets = [AssetFileDef.FromString(asset.value) for asset in packed]
    return {asset.tensor_info.name: asset.filename for asset in assets}


def _parts(infos: Mapping[str, TensorInfo]) -> dict[str, TensorInfo]:
    parts = {}
    for key, info in sorted(infos.items()):
        if info.HasField("coo_sparse"):
            for field, name in info.coo_sparse.ListFields():
                part = field.name.removesuffix("_tensor_name")
                dtype = info.dtype if part == "values" else "DT_INT64"
                parts[f"{key}/{part}"] = TensorInfo(name=name, dtype=dtype)
        elif info.HasField("composite_tensor"):
            components = enumerate(info.composite_tensor.components)
            parts |= _parts({f"{key}/{index}": component for index, component in components})
        else:
            parts[key] = info
    return parts


def initializers(meta: MetaGraphDef) -> list[str]:
    """The nodes to run before the first request."""
    main = main_op(meta)
    return [main] if main else [Edge.parse(n).node for n in collection(meta, TABLE_INITIALIZERS)]
