"""Write the ONNX graphs that the CPU backend runs: python scripts/write_kernels.py [FOLDER]"""

import sys
from pathlib import Path

import onnx

KERNELS = {
    "quantize-float32": """(float[m, n] h, float scale, uint8 zero) => (uint8[m, n] q) {
        q = QuantizeLinear(h, scale, zero)
    }""",
    "shrink-uint8": """(uint8[m, n] q, float[n] factors, float one, uint8 mid) => (uint8[m, n] r) {
        centred = DequantizeLinear(q, one, mid)
        shrunk = Mul(centred, factors)
        r = QuantizeLinear(shrunk, one, mid)
    }""",
    "transpose-int8": "(int8[n, k] b) => (int8[k, n] bt) { bt = Transpose(b) }",
    "matmul-uint8": """(uint8[m, k] a, int8[k, n] b, uint8 mid) => (int32[m, n] c) {
        c = MatMulInteger(a, b, mid)
    }""",
}
for dtype, real in {"float32": "float", "float64": "double"}.items():
    KERNELS |= {
        f"tanh-{dtype}": f"({real}[m, n] z) => ({real}[m, n] h) {{ h = Tanh(z) }}",
        f"matmul-{dtype}": f"""({real}[m, k] a, {real}[k, n] b) => ({real}[m, n] c) {{
            c = MatMul(a, b)
        }}""",
        f"product-{dtype}": f"""({real}[m, k] a, {real}[n, k] b) => ({real}[m, n] c) {{
            c = Gemm<transB = 1>(a, b)
        }}""",
    }

if __name__ == "__main__":
    shipped = Path(__file__).parents[1] / "daskelm/linalg/backends/kernels"
    folder = Path(sys.argv[1]) if sys.argv[1:] else shipped
    for name, graph in KERNELS.items():
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> kernel {graph}')
        onnx.save(model, folder / f"{name}.onnx")
