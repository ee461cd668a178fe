"""What is known of each op, declared once. Rules, the engine, costs and checks all read it here.

A trait is the set of the ops that have it. What is policy rather than fact, such as which ops a
rule finds worth batching, stays with the code that decides it.

A meaning says what the op computes, for proofs. Without one it is some function of its inputs.
"""

from typing import Any

from rewrites.meanings import elementwise as each
from rewrites.meanings import layers, movement, reductions
from rewrites.meanings.kinds import Meaning


class Trait(set[str]):
    """Its ops also have the traits that it implies."""

    def __init__(self, *implied: "Trait") -> None:
        self._implied = implied

    def grant(self, op: str) -> None:
        self.add(op)
        for trait in self._implied:
            trait.grant(op)


_DECLARED: set[str] = set()
MEANINGS: dict[str, Meaning] = {}


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


def declare(ops: str, *traits: Trait | Meaning | tuple[dict[str, Any], Any]) -> None:
    for op in ops.split():
        if op in _DECLARED:
            raise ValueError(f"{op} is declared twice")
        _DECLARED.add(op)
        for trait in traits:
            if isinstance(trait, Trait):
                trait.grant(op)
            elif isinstance(trait, Meaning):
                MEANINGS[op] = trait
            else:
                table, value = trait
                table[op] = value


# How results depend on inputs
DISCONTINUOUS = Trait()
"""They turn a last-digit difference into a large one. ArgMax and TopK see ties; DivNoNan is 0
for a range of 0, and 1 for a range of one last digit."""
BLURS = Trait()
"""Their results are not defined to the last bit, so nobody can count on that of their inputs."""
STEEP = Trait()
"""Close to a pole or to the edge of their domain, a small error makes a large one, or a NaN."""
READS_NO_VALUES = Trait()
COUNTS = Trait()
"""They give sizes or positions, which are never negative."""
SIZED_BY_FLOATS = Trait()
"""The values of their float inputs decide the shape of their result."""
BOUNDED = Trait()
"""Their output's size is not known beforehand, but is in proportion to their inputs."""
IMPURE = Trait()
"""No functions of their inputs alone, although their definitions may say so."""
INDEX_CHECKS = Trait()
"""Pure, but they fail on an index out of range, and callers may count on that."""
SHARES_BUFFER = Trait()
"""Their output may be the very memory of their input, such as a v1 variable that changes."""

# Elementwise
ELEMENTWISE = Trait()
UNARY = Trait(ELEMENTWISE)
"""Each element of the result depends on that element of the one input alone."""
BINARY = Trait(ELEMENTWISE)
"""Of two inputs, which broadcast."""
COMMUTATIVE = Trait(BINARY)
ROUNDED_ALIKE = Trait()
"""Their kernels give the same bits wherever in a tensor an element stands."""
EXACTLY_ROUNDED = Trait(UNARY)
"""Other unary ops may give an element other bits in a vector's remainder: Relu does, for -0."""
ACTIVATIONS = Trait(UNARY)
NON_NEGATIVE = Trait(UNARY)
IDEMPOTENT = Trait()
INVOLUTIONS = Trait(UNARY)
RISING = Trait(UNARY)
FALLING = Trait(UNARY)
RISING_IN_DOMAIN = Trait(UNARY)
FALLING_IN_DOMAIN = Trait(UNARY)
RISING_FROM_A_BOUND = Trait(RISING_IN_DOMAIN)
"""They give NaN below the bound. A minimum is down there if any element is, a maximum is not."""
ROUNDINGS = Trait(EXACTLY_ROUNDED, IDEMPOTENT, RISING, DISCONTINUOUS)
"""They give a whole number nearby."""
DIVISIONS = Trait(BINARY)
"""On integers they fail where the second input is 0."""
SUMS = Trait()
AGGREGATES = Trait()
"""Sums of any number of inputs, which do not broadcast."""
SELECTS = Trait()
TOTAL = Trait()
"""Elementwise, and defined on the elements that a mask leaves out too."""
COMPARISONS = Trait(BINARY, DISCONTINUOUS, ROUNDED_ALIKE, TOTAL)

# Moving data
COPIES = Trait(IDEMPOTENT)
"""They return their input."""
MOVES = Trait()
"""Each element of the result is an element of one input: the first, or for Split the second."""
PERMUTES = Trait(MOVES)
"""Each element of the first input occurs exactly once in the result."""
RESHAPES = Trait(PERMUTES, SHARES_BUFFER)
"""They keep the elements in their order."""
SLICES = Trait(MOVES, INDEX_CHECKS)
SPLITS = Trait(MOVES)
AXIS_OF_OUTPUT = Trait()
"""Their axis counts the dimensions of the output, and any other op's those of its first input."""
JOINS = Trait(AXIS_OF_OUTPUT)
TRANSPOSES = Trait()
PADS = Trait()
GATHERS = Trait(INDEX_CHECKS)
LOOKUPS = Trait()
"""They read a table, or a variable, at indices."""

# Reductions and layers
REDUCTIONS = Trait()
ARG_EXTREMA = Trait(DISCONTINUOUS, COUNTS)
SOFTMAXES = Trait(BLURS)
SEGMENTS = Trait(INDEX_CHECKS)
SPARSE_SEGMENTS = Trait(INDEX_CHECKS)
COUNTED_SEGMENTS = Trait()
"""Their last input says how many segments there are."""
FILLS_ROWS = Trait(INDEX_CHECKS)
"""They give each empty row of a sparse or ragged matrix one value."""
MATRIX_PRODUCTS = Trait(BLURS)
LAYERS = Trait(BLURS)
"""Linear in one input, with weights as their second."""
CONVOLUTIONS = Trait(LAYERS)
PLANAR = Trait(CONVOLUTIONS)
"""The convolutions of images."""
DENSE = Trait(MATRIX_PRODUCTS, LAYERS)
"""The matrix products that the others are respelled as."""
BATCH_NORMS = Trait()
MAX_POOLS = Trait()
RESIZES = Trait()

# Shapes and features
SHAPE_QUERIES = Trait(READS_NO_VALUES, COUNTS)
HASHES = Trait(TOTAL)
BUCKETS = Trait(DISCONTINUOUS)
"""They count the sorted boundaries below each element of their last input."""
TEXTUAL = Trait()
"""Elementwise on the strings of their one input."""
PARSERS = Trait()
FILLS_TABLE = Trait()

# Effects and control flow
NUMERIC_CHECKS = Trait(IMPURE)
CONTROL_FLOW = Trait(IMPURE, SHARES_BUFFER)
SWITCHES = Trait(CONTROL_FLOW)
ENTERS = Trait(CONTROL_FLOW)
EXITS = Trait(CONTROL_FLOW)
MERGES = Trait(CONTROL_FLOW)
NEXT_ITERATIONS = Trait(CONTROL_FLOW)
CALLS = Trait()
IFS = Trait()
CASES = Trait()
WHILES = Trait()
PLACEHOLDERS = Trait(IMPURE)
SOURCES = Trait()
"""They stand for something outside the graph, and running them has no effect."""
VARIABLES = Trait(SOURCES)
VARIABLE_READS = Trait()
DRAWS = Trait()
"""Their state is their own, so nobody can tell if one that is not read has run."""

# Traits with a value
NEWER: dict[str, str] = {}
"""The op that an older one is a spelling of."""
MIRRORED: dict[str, str] = {}
"""The comparison with its inputs swapped."""
NEGATED: dict[str, str] = {}
"""The comparison that holds where it does not, NaN aside."""
OPPOSITE: dict[str, str] = {}
"""The extremum at the other end."""
FLAGS: dict[str, tuple[str, str]] = {}
"""The attrs by which a product transposes its left and its right operand."""
TRANSPOSING, ADJOINT = ("transpose_a", "transpose_b"), ("adj_x", "adj_y")
FORWARDS: dict[str, int] = {}
"""On how many outputs it hands its first input on, even if that is a variable."""

declare("ComplexAbs", UNARY)
declare("Cos", UNARY, each.SMOOTH)
declare("Cosh", UNARY, each.COSH)
declare("Sin", UNARY, each.ODD)
declare("Digamma Erfinv Lgamma Ndtri Tan", UNARY, STEEP)
declare("Inv Reciprocal", UNARY, STEEP, each.RECIPROCAL)
declare("Cast", UNARY, ROUNDED_ALIKE, TOTAL, each.CAST)
declare("Square", UNARY, ROUNDED_ALIKE, each.SQUARE)
declare("Abs", ROUNDED_ALIKE, EXACTLY_ROUNDED, NON_NEGATIVE, IDEMPOTENT, each.primitive("Abs"))
declare("LogicalNot", ROUNDED_ALIKE, EXACTLY_ROUNDED, INVOLUTIONS, TOTAL, each.NOT)
declare("Neg", ROUNDED_ALIKE, EXACTLY_ROUNDED, INVOLUTIONS, FALLING, each.NEG)
declare("Ceil", ROUNDED_ALIKE, ROUNDINGS, each.primitive("Ceil"))
declare("Floor", ROUNDED_ALIKE, ROUNDINGS, each.primitive("Floor"))
declare("Imag", EXACTLY_ROUNDED, each.IMAG)
declare("IsFinite", EXACTLY_ROUNDED, each.IS_FINITE)
declare("IsInf", EXACTLY_ROUNDED, each.IS_INF)
declare("IsNan", EXACTLY_ROUNDED, each.IS_NAN)
declare("Real", EXACTLY_ROUNDED, each.REAL)
declare("Conj", EXACTLY_ROUNDED, INVOLUTIONS, each.CONJ)
declare("Invert", EXACTLY_ROUNDED, INVOLUTIONS, FALLING, each.primitive("Invert"))
declare("Rint Round", ROUNDINGS, each.ROUND)
declare("Elu", ACTIVATIONS, RISING, each.ELU)
declare("LeakyRelu", ACTIVATIONS, RISING, each.LEAKY_RELU)
declare("Tanh", ACTIVATIONS, RISING, each.TANH)
declare("Sigmoid", ACTIVATIONS, NON_NEGATIVE, RISING, each.SIGMOID)
declare("Relu", ACTIVATIONS, NON_NEGATIVE, IDEMPOTENT, RISING, each.RELU)
declare("Relu6", ACTIVATIONS, NON_NEGATIVE, IDEMPOTENT, RISING, each.RELU6)
declare("Asinh Atan Erf", RISING, each.ODD)
declare("Exp", RISING, each.EXP)
declare("Expm1", RISING, each.EXPM1)
declare("Selu", RISING, each.SELU)
declare("Sinh", RISING, each.SINH)
declare("Softplus", RISING, each.SOFTPLUS)
declare("Sign", IDEMPOTENT, RISING, DISCONTINUOUS, each.SIGN)
declare("Erfc", FALLING, each.ERFC)
declare("Softsign", RISING_IN_DOMAIN, each.SOFTSIGN)
declare("Asin Atanh", RISING_IN_DOMAIN, STEEP, each.WITHIN_ONE)
declare("Acos", FALLING_IN_DOMAIN, STEEP, each.WITHIN_ONE)
declare("Rsqrt", FALLING_IN_DOMAIN, STEEP, each.RSQRT)
declare("Acosh", RISING_FROM_A_BOUND, STEEP, each.ABOVE_ONE)
declare("Log Sqrt", RISING_FROM_A_BOUND, STEEP, each.ABOVE_ZERO)
declare("Log1p", RISING_FROM_A_BOUND, STEEP, each.LOG1P)
declare("Complex", BINARY, each.COMPLEX)
declare("LeftShift", BINARY, each.primitive("LeftShift"))
declare("MulNoNan", BINARY, each.MUL_NO_NAN)
declare("RightShift", BINARY, each.primitive("RightShift"))
declare("Atan2 Xlog1py", BINARY, STEEP)
declare("Pow", BINARY, STEEP, each.POW)
declare("Xdivy", BINARY, STEEP, each.XDIVY)
declare("Xlogy", BINARY, STEEP, each.XLOGY)
declare("Div", DIVISIONS, (NEWER, "RealDiv"), each.DIV)
declare("DivNoNan", BINARY, DISCONTINUOUS, each.DIV_NO_NAN)
declare("FloorDiv", DIVISIONS, DISCONTINUOUS, each.FLOOR_DIV)
declare("FloorMod", DIVISIONS, DISCONTINUOUS, each.division("FloorMod"))
declare("Mod TruncateMod", DIVISIONS, DISCONTINUOUS, each.division("TruncateMod"))
declare("TruncateDiv", DIVISIONS, DISCONTINUOUS, each.division("TruncateDiv"))
declare("RealDiv", DIVISIONS, ROUNDED_ALIKE, each.DIV)
declare("Sub", BINARY, ROUNDED_ALIKE, TOTAL, each.SUB)
declare("Equal", COMPARISONS, COMMUTATIVE, (NEGATED, "NotEqual"), each.EQUAL)
declare("NotEqual", COMPARISONS, COMMUTATIVE, (NEGATED, "Equal"), each.NOT_EQUAL)
declare("Greater", COMPARISONS, (MIRRORED, "Less"), (NEGATED, "LessEqual"), each.GREATER)
declare("GreaterEqual", COMPARISONS, (MIRRORED, "LessEqual"), (NEGATED, "Less"), each.GREATER_EQUAL)
declare("Less", COMPARISONS, (MIRRORED, "Greater"), (NEGATED, "GreaterEqual"), each.LESS)
declare("LessEqual", COMPARISONS, (MIRRORED, "GreaterEqual"), (NEGATED, "Greater"), each.LESS_EQUAL)
declare("BitwiseAnd", COMMUTATIVE, each.bitwise("BitwiseAnd"))
declare("BitwiseOr", COMMUTATIVE, each.bitwise("BitwiseOr"))
declare("BitwiseXor", COMMUTATIVE, each.bitwise("BitwiseXor"))
declare("SquaredDifference", COMMUTATIVE, each.SQUARED_DIFFERENCE)
declare("Maximum", COMMUTATIVE, TOTAL, each.MAXIMUM)
declare("Minimum", COMMUTATIVE, TOTAL, each.MINIMUM)
declare("LogicalAnd", COMMUTATIVE, ROUNDED_ALIKE, TOTAL, each.AND)
declare("LogicalOr", COMMUTATIVE, ROUNDED_ALIKE, TOTAL, each.OR)
declare("Mul", COMMUTATIVE, ROUNDED_ALIKE, each.MUL)
declare("Add", COMMUTATIVE, ROUNDED_ALIKE, SUMS, (NEWER, "AddV2"), each.ADD)
declare("AddV2", COMMUTATIVE, ROUNDED_ALIKE, SUMS, TOTAL, each.ADD)
declare("ClipByValue", each.CLIP)
declare("OnesLike", IDEMPOTENT, READS_NO_VALUES, movement.ONES)
declare("ZerosLike", IDEMPOTENT, READS_NO_VALUES, movement.ZEROS)
declare("AddN", SUMS, AGGREGATES, reductions.ADD_ALL)
declare("AccumulateNV2", AGGREGATES, reductions.ADD_ALL)
declare("Select", SELECTS, movement.SELECT_ROWS)
declare("SelectV2", SELECTS, TOTAL, each.SELECT)
declare("AsString", TOTAL, DISCONTINUOUS, each.AS_STRING)
declare("Bucketize", TOTAL, BUCKETS, each.BUCKETIZE)

declare("Identity", COPIES, SHARES_BUFFER, (FORWARDS, 1), movement.COPIED)
declare("PreventGradient StopGradient", COPIES, SHARES_BUFFER, movement.COPIED)
declare("Snapshot", COPIES, movement.COPIED)
declare("BroadcastTo Tile", MOVES, movement.MOVED)
declare("MirrorPad", MOVES, PADS, movement.MOVED)
declare("DepthToSpace Reverse ReverseV2 Roll SpaceToDepth", PERMUTES, movement.MOVED)
declare("Transpose", PERMUTES, TRANSPOSES, movement.MOVED)
declare("ExpandDims", RESHAPES, AXIS_OF_OUTPUT, movement.MOVED)
declare("Reshape", RESHAPES, movement.MOVED)
declare("Squeeze", RESHAPES, BOUNDED, movement.MOVED)
declare("Slice StridedSlice", SLICES, movement.MOVED)
declare("Split", SPLITS, AXIS_OF_OUTPUT, movement.MOVED)
declare("SplitV Unpack", SPLITS, movement.MOVED)
declare("Concat ConcatV2 Pack", JOINS, movement.MOVED)
declare("ConjugateTranspose", TRANSPOSES, movement.CONJUGATED)
declare("Pad PadV2", PADS, movement.MOVED)
declare("Gather GatherV2", GATHERS, LOOKUPS, movement.GATHER)
declare("GatherNd", GATHERS, LOOKUPS, movement.MOVED)
declare("BatchToSpaceND Fill SpaceToBatchND", movement.MOVED)
declare("TensorStridedSliceUpdate XlaDynamicSlice XlaDynamicUpdateSlice", movement.MOVED)
declare("XlaBroadcastHelper XlaPad", movement.MOVED)
declare("XlaOptimizationBarrier", movement.COPIED)
declare("OneHot", movement.ONE_HOT)
declare("DenseBincount", INDEX_CHECKS, movement.BINCOUNT)
declare("VocabularyLookup", movement.VOCABULARY)
declare("ResourceGather", LOOKUPS, VARIABLE_READS)

declare("All", REDUCTIONS, reductions.ALL)
declare("Any", REDUCTIONS, reductions.ANY)
declare("Mean", REDUCTIONS, reductions.MEAN)
declare("Prod", REDUCTIONS, reductions.PROD)
declare("Sum", REDUCTIONS, reductions.SUM)
declare("Max", REDUCTIONS, (OPPOSITE, "Min"), reductions.MAX)
declare("Min", REDUCTIONS, (OPPOSITE, "Max"), reductions.MIN)
declare("Cumsum", reductions.RUNNING_SUM)
declare("ArgMax", ARG_EXTREMA, (OPPOSITE, "ArgMin"), reductions.position(1))
declare("ArgMin", ARG_EXTREMA, (OPPOSITE, "ArgMax"), reductions.position(-1))
declare("LogSoftmax", SOFTMAXES, reductions.LOG_SOFTMAX)
declare("Softmax", SOFTMAXES, reductions.SOFTMAX)
declare("SegmentMax SegmentMean SegmentMin SegmentProd SegmentSum", SEGMENTS)
declare("UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd", SEGMENTS, COUNTED_SEGMENTS)
declare("UnsortedSegmentSum", SEGMENTS, COUNTED_SEGMENTS)
declare("SparseSegmentMean SparseSegmentSqrtN SparseSegmentSum", SPARSE_SEGMENTS)
declare("SparseSegmentMeanWithNumSegments", SPARSE_SEGMENTS, COUNTED_SEGMENTS)
declare("SparseSegmentSqrtNWithNumSegments", SPARSE_SEGMENTS, COUNTED_SEGMENTS)
declare("SparseSegmentSumWithNumSegments", SPARSE_SEGMENTS, COUNTED_SEGMENTS)
declare("RaggedFillEmptyRows SparseFillEmptyRows", FILLS_ROWS)
declare("BatchMatMul BatchMatMulV3", MATRIX_PRODUCTS, (FLAGS, ADJOINT), layers.BATCHED_PRODUCT)
declare("Conv2D DepthwiseConv2dNative", PLANAR, layers.CONVOLUTION)
declare("Conv3D", CONVOLUTIONS, layers.CONVOLUTION)
declare("BatchMatMulV2", DENSE, (FLAGS, ADJOINT), layers.BATCHED_PRODUCT)
declare("MatMul", DENSE, (FLAGS, TRANSPOSING), layers.PRODUCT)
declare("BiasAdd", layers.BIAS_ADD)
declare("Conv2DBackpropInput", LAYERS)
declare("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", BATCH_NORMS, layers.BATCH_NORM)
declare("MaxPool MaxPool3D MaxPoolV2", MAX_POOLS, layers.MAX_POOL)
declare("ResizeBilinear", RESIZES, layers.RESIZE_BILINEAR)
declare("ResizeNearestNeighbor", RESIZES, movement.MOVED)

declare("ApproximateEqual HistogramFixedWidth InTopK InTopKV2 SearchSorted", DISCONTINUOUS)
declare("TopK TopKV2 UniqueWithCounts", DISCONTINUOUS)
declare("LowerBound", BUCKETS, COUNTS, reductions.search(is_upper=False))
declare("UpperBound", BUCKETS, COUNTS, reductions.search(is_upper=True))
declare("Where", DISCONTINUOUS, COUNTS, BOUNDED)
declare("Range", DISCONTINUOUS, SIZED_BY_FLOATS)
declare("Unique UniqueV2", DISCONTINUOUS, BOUNDED)
declare("Bitcast", DISCONTINUOUS, SHARES_BUFFER, movement.BITCAST)
declare("AvgPool AvgPool3D", BLURS, layers.AVG_POOL)
declare("BlockLSTM Conv3DBackpropInputV2 GRUBlockCell LSTMBlockCell", BLURS)
declare("BlockLSTMV2", BLURS, layers.LSTM)
declare("Einsum XlaEinsum", BLURS, layers.EINSUM)
declare("SparseMatMul", BLURS, (FLAGS, TRANSPOSING), layers.PRODUCT)
declare("SparseTensorDenseMatMul", BLURS, INDEX_CHECKS)
declare("Rank Shape ShapeN Size", SHAPE_QUERIES)
declare("StringToHashBucket", HASHES, each.hashed("plain"))
declare("StringToHashBucketFast", HASHES, each.hashed("fast"))
declare("StringToHashBucketStrong", HASHES, each.hashed("strong"))
declare("ParseExample ParseExampleV2", PARSERS)
declare("StaticRegexFullMatch StaticRegexReplace StringLength StringLower StringStrip", TEXTUAL)
declare("StringToNumber StringUpper", TEXTUAL)
declare("LinSpace", SIZED_BY_FLOATS)
declare("BroadcastArgs BroadcastGradientArgs ListDiff SparseReshape StringSplit", BOUNDED)
declare("StringSplitV2", BOUNDED)
declare("DynamicPartition", BOUNDED, INDEX_CHECKS)

declare("DeepCopy Empty FakeParam FractionalAvgPool FractionalMaxPool InplaceAdd", IMPURE)
declare("InplaceSub InplaceUpdate NoOp _ParallelConcatUpdate", IMPURE)
declare("Bincount RaggedGather ReverseSequence ScatterNd", INDEX_CHECKS)
declare("SparseSoftmaxCrossEntropyWithLogits SparseToDense", INDEX_CHECKS)
declare("TensorScatterAdd TensorScatterMax TensorScatterMin TensorScatterSub", INDEX_CHECKS)
declare("TensorScatterUpdate", INDEX_CHECKS)
declare("EnsureShape", INDEX_CHECKS, SHARES_BUFFER, movement.COPIED)
declare("Assert", movement.ASSERT)
declare("CheckNumerics CheckNumericsV2", NUMERIC_CHECKS, movement.CHECK_NUMERICS)
declare("IdentityN", SHARES_BUFFER, movement.COPIED)
declare("RefIdentity", SHARES_BUFFER, (FORWARDS, 1))
declare("ControlTrigger LoopCond", CONTROL_FLOW)
declare("RefSwitch Switch", SWITCHES, (FORWARDS, 2))
declare("_SwitchN", SWITCHES)
declare("Enter RefEnter", ENTERS, (FORWARDS, 1))
declare("Exit RefExit", EXITS)
declare("Merge RefMerge", MERGES)
declare("NextIteration RefNextIteration", NEXT_ITERATIONS)
declare("PartitionedCall StatefulPartitionedCall", CALLS)
declare("If StatelessIf", IFS)
declare("Case StatelessCase", CASES)
declare("StatelessWhile While", WHILES)
declare("PlaceholderWithDefault", SHARES_BUFFER, PLACEHOLDERS)
declare("Placeholder PlaceholderV2", PLACEHOLDERS, SOURCES)
declare("InitializeTable InitializeTableV2 LookupTableImport LookupTableImportV2", FILLS_TABLE)
declare("InitializeTableFromTextFile InitializeTableFromTextFileV2", FILLS_TABLE)
declare("InitializeTableFromDataset", FILLS_TABLE)
declare("HashTable HashTableV2 _Arg", SOURCES)
declare("VarHandleOp Variable VariableV2", VARIABLES)
declare("DisableCopyOnRead IsVariableInitialized ReadVariableOp ResourceGatherNd", VARIABLE_READS)
declare("VarIsInitializedOp VariableShape", VARIABLE_READS)
declare("RandomShuffle", DRAWS, movement.SHUFFLE)
declare("RandomStandardNormal RandomUniformInt TruncatedNormal", DRAWS)
declare("RandomUniform", DRAWS, movement.UNIFORM)
declare("StatelessRandomUniform StatelessRandomUniformV2", movement.UNIFORM)
