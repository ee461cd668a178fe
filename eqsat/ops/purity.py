"""Which ops are functions of their inputs and nothing more. Op definitions mislead on this."""

from functools import cache

from eqsat.tfapi import registered_op
from rewrites.ops import IMPURE, names

TOUCHES_OUTSIDE = names("""
    ReadFile WriteFile MatchingFiles MatchingFilesDataset ImmutableConst PyFunc PyFuncStateless
    EagerPyFunc Print PrintV2 Abort Save SaveV2 SaveSlices Restore RestoreV2 RestoreSlice
    MergeV2Checkpoints LoadAndRemapMatrix GenerateVocabRemapping InitializeTableFromTextFile
    InitializeTableFromTextFileV2 TFRecordDataset TFRecordDatasetV2 TextLineDataset CSVDataset
    CSVDatasetV2 FixedLengthRecordDataset FixedLengthRecordDatasetV2 SqlDataset LMDBDataset
    CacheDataset CacheDatasetV2 SnapshotDataset SnapshotDatasetV2 SaveDataset SaveDatasetV2
    LoadDataset DatasetToTFRecord DataServiceDataset DataServiceDatasetV2 DataServiceDatasetV3
    DataServiceDatasetV4 RegisterDataset RegisterDatasetV2 RecordInput ReaderRead ReaderReadV2
    ReaderReadUpTo ReaderReadUpToV2 FixedUnigramCandidateSampler Skipgram CreateSummaryFileWriter
    CreateSummaryDbWriter DebugIdentity DebugIdentityV2 DebugIdentityV3 DebugNanCount
    DebugNumericSummary FileSystemSetConfiguration RemoteCall Rpc TryRpc DecodeProtoV2 EncodeProto
""")
"""They read or write files, call Python or reach the network."""


def is_pure(op: str) -> bool:
    """Whether two such nodes with equal inputs may merge. Unregistered ops may do anything."""
    return registered_op(op) is not None and _is_pure(op)


@cache
def _is_pure(op: str) -> bool:
    definition = registered_op(op)
    if op in IMPURE or op in TOUCHES_OUTSIDE:
        return False
    if definition is None or definition.is_stateful or not definition.output_arg:
        return False
    arguments = [*definition.input_arg, *definition.output_arg]
    return not calls_function(op) and not any(argument.is_ref for argument in arguments)


def calls_function(op: str) -> bool:
    definition = registered_op(op)
    return definition is not None and any("func" in attr.type for attr in definition.attr)
