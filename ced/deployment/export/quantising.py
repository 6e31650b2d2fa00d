"""An encoder's graph with its matrix products in int8, and its embeddings in float16."""

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, numpy_helper
from onnx.helper import make_node, make_opsetid

# With all eight bits, the sums of products overflow on processors without VNNI.
_MAX_WEIGHT = 63
_RUNTIMES_OWN = "com.microsoft"

_Constants = dict[str, np.ndarray]


def quantise(model: onnx.ModelProto) -> None:
    graph = model.graph
    matrices = {t.name: t for t in graph.initializer if len(t.dims) == 2 and t.data_type == TensorProto.FLOAT}
    nodes: list[NodeProto] = []
    constants = {"last_axis": np.array([-1]), "tiny": np.array(1e-12, np.float32)}
    constants |= {"step": np.array(1 / 127, np.float32), "one": np.array(1, np.float32)}
    constants |= {"zero": np.array(128, np.uint8)}
    for node in graph.node:
        if node.op_type == "MatMul" and node.input[1] in matrices:
            nodes += _product(node, numpy_helper.to_array(matrices[node.input[1]]), constants)
        elif node.op_type == "Gather" and node.input[0] in matrices:
            nodes += _lookup(node, numpy_helper.to_array(matrices[node.input[0]]), constants)
        else:
            nodes.append(node)
    used = {name for node in nodes for name in node.input}
    for name in matrices.keys() - used:
        graph.initializer.remove(matrices[name])
    graph.initializer.extend(
        numpy_helper.from_array(c, name) for name, c in constants.items() if name in used
    )
    del graph.node[:]
    graph.node.extend(nodes)
    model.opset_import.append(make_opsetid(_RUNTIMES_OWN, 1))


def _product(node: NodeProto, weights: np.ndarray, constants: _Constants) -> list[NodeProto]:
    """Each column of weights has its own scale, and so has each word piece.

    ONNX Runtime gives the whole input one scale. A few pieces are far larger than the rest, so scaling each
    by itself halves the error, and makes it independent of the other sentences in the batch.
    """
    (x, name), (y,) = node.input, node.output
    scales = np.abs(weights).max(axis=0).clip(min=1e-12) / _MAX_WEIGHT
    constants[f"{name}.int8"], constants[f"{name}.scales"] = (
        (weights / scales).round().astype(np.int8),
        scales,
    )
    product = [f"{y}.bytes", f"{name}.int8", "one", f"{name}.scales", "zero"]
    return [
        *_as_bytes(x, y),
        make_node("MatMulIntegerToFloat", product, [f"{y}.product"], domain=_RUNTIMES_OWN),
        make_node("Mul", [f"{y}.product", f"{y}.scale"], [y]),
    ]


def _as_bytes(x: str, y: str) -> list[NodeProto]:
    """From `x` to `y.bytes`, with each piece's `y.scale`. Only a matrix is quantised by rows in one pass."""
    return [
        make_node("Abs", [x], [f"{y}.abs"]),
        make_node("ReduceMax", [f"{y}.abs", "last_axis"], [f"{y}.max"]),
        make_node("Add", [f"{y}.max", "tiny"], [f"{y}.limit"]),
        make_node("Mul", [f"{y}.limit", "step"], [f"{y}.scale"]),
        make_node("Flatten", [x], [f"{y}.rows"], axis=-1),
        make_node("Reshape", [f"{y}.scale", "last_axis"], [f"{y}.scales"]),
        make_node("Shape", [f"{y}.scales"], [f"{y}.count"]),
        make_node("Expand", ["zero", f"{y}.count"], [f"{y}.zeros"]),
        make_node("QuantizeLinear", [f"{y}.rows", f"{y}.scales", f"{y}.zeros"], [f"{y}.flat"], axis=0),
        make_node("Shape", [x], [f"{y}.shape"]),
        make_node("Reshape", [f"{y}.flat", f"{y}.shape"], [f"{y}.bytes"]),
    ]


def _lookup(node: NodeProto, table: np.ndarray, constants: _Constants) -> list[NodeProto]:
    (name, indices), (y,) = node.input, node.output
    constants[f"{name}.half"] = table.astype(np.float16)
    gather = make_node("Gather", [f"{name}.half", indices], [f"{y}.half"])
    gather.attribute.extend(node.attribute)
    return [gather, make_node("Cast", [f"{y}.half"], [y], to=TensorProto.FLOAT)]
