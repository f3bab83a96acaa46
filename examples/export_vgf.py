"""From a PyTorch module to a .vgf file, and an ExecuTorch program that holds it.

Usage: python examples/export_vgf.py FOLDER, after pip install 'gridwarp[executorch]'
"""

from __future__ import annotations

import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from executorch.backends.arm.vgf import VgfCompileSpec, VgfPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower

from gridwarp.executorch import vgf_lowering


class WarpFeatures(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.before = torch.nn.Conv2d(3, 5, 3, padding=1)
        self.after = torch.nn.Conv2d(5, 2, 3, padding=1)

    def forward(self, image: torch.Tensor, grid: torch.Tensor) -> torch.Tensor:
        return self.after(F.grid_sample(self.before(image), grid, "bicubic", "reflection", True))


def main(folder: Path) -> None:
    arguments = torch.randn(2, 3, 16, 24), torch.rand(2, 20, 33, 2) * 2 - 1
    program = torch.export.export(WarpFeatures().eval(), arguments)
    partitioner = VgfPartitioner(VgfCompileSpec().dump_intermediate_artifacts_to(str(folder)))
    with vgf_lowering(partitioner):
        lowered = to_edge_transform_and_lower(
            program,
            partitioner=[partitioner],
            compile_config=EdgeCompileConfig(_check_ir_validity=False),
        )
    (folder / "model.pte").write_bytes(lowered.to_executorch().buffer)
    print(*sorted(path.name for path in folder.iterdir()))


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "vgf"))
