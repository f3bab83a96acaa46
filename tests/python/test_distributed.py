"""Two real processes, on gloo over loopback, against one. Each runs this file as a script."""

import os
import subprocess
import sys

import pytest
import torch
import torch.distributed as dist
from tolerance import assert_same_to_rounding
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
from torch.distributed.tensor.debug import CommDebugMode

import gridwarp

WHOLE = Replicate()
INDICES, OFFSETS = torch.tensor([1, 4, 1, 0, 7, 7, 2]), torch.tensor([0, 3, 3])


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64)


def assert_like_one_process(mesh, function, tensors, placements, trained, second_order=False):
    """Shards must stay where they are, so the operators may not communicate at all."""

    def results(arguments, upstream=None):
        leaves = [arguments[at].requires_grad_() for at in trained]
        output = function(*arguments)
        upstream = output.detach().cos() if upstream is None else upstream
        gradients = torch.autograd.grad(output, leaves, upstream, create_graph=second_order)
        if second_order:
            gradients = torch.autograd.grad(gradients[1], leaves, arguments[1].detach().cos())
        return output, *gradients

    shards = [
        distribute_tensor(tensor, mesh, [place])
        for tensor, place in zip(tensors, placements, strict=True)
    ]
    with CommDebugMode() as communication:
        ours = results(shards)
    assert communication.get_total_counts() == 0, communication.get_comm_counts()
    assert ours[0].placements[0].is_shard()
    for at, gradient in zip(trained, ours[1:], strict=True):
        assert placements[at] == WHOLE or gradient.placements == (placements[at],)
    for result, expected in zip(ours, results([t.clone() for t in tensors]), strict=True):
        assert_same_to_rounding(result.full_tensor(), expected)


def sharded_sampling(mesh):
    def cubic(image, grid):
        return gridwarp.grid_sample(image, grid, "cubic", fill=2)

    for batches, placements in [
        ((3, 3), (Shard(0), Shard(0))),
        ((1, 3), (WHOLE, Shard(0))),
        ((3, 1), (Shard(0), WHOLE)),
        ((3, 3), (Shard(1), WHOLE)),
        ((3, 3), (WHOLE, Shard(1))),
        ((1, 1), (WHOLE, Shard(2))),
    ]:
        tensors = normal(batches[0], 5, 6, 7), normal(batches[1], 3, 9, 2) / 2
        for trained in (0,), (1,), (0, 1):
            assert_like_one_process(mesh, cubic, tensors, placements, trained)
        assert_like_one_process(mesh, cubic, tensors, placements, (0, 1), second_order=True)
    volume = normal(2, 2, 4, 5, 6), normal(2, 3, 3, 3, 3) / 2
    assert_like_one_process(mesh, gridwarp.grid_sample, volume, (WHOLE, Shard(3)), (0, 1))


def sharded_bags(mesh):
    for mode in "sum", "mean", "max":

        def pool(table, indices, offsets, weights=None, mode=mode):
            return gridwarp.embedding_bag(
                indices, table, offsets, mode=mode, per_sample_weights=weights, padding_idx=4
            )

        tensors = normal(8, 5), INDICES, OFFSETS
        assert_like_one_process(mesh, pool, tensors, (Shard(1), WHOLE, WHOLE), (0,))
        if mode == "sum":
            assert_like_one_process(
                mesh, pool, (*tensors, normal(7)), (Shard(1), *[WHOLE] * 3), (0, 3)
            )
    table, indices = (
        distribute_tensor(normal(8, 5), mesh, [Shard(1)]),
        distribute_tensor(INDICES[None], mesh, [WHOLE]),
    )
    for option in "max_norm", "sparse":
        with pytest.raises(ValueError, match=option):
            gridwarp.embedding_bag(indices, table, **{option: 1})


def compiled_sharding(mesh):
    compiled = torch.compile(gridwarp.grid_sample, fullgraph=True, backend="aot_eager")
    tensors = [
        distribute_tensor(t, mesh, [Shard(0)]).requires_grad_()
        for t in (normal(2, 3, 4, 5), normal(2, 3, 3, 2))
    ]
    results = [
        (output := each(*tensors), *torch.autograd.grad(output, tensors, output.detach()))
        for each in (compiled, gridwarp.grid_sample)
    ]
    assert_same_to_rounding(*([t.full_tensor() for t in each] for each in results))


class Model(torch.nn.Module):
    def __init__(self, sparse):
        super().__init__()
        self.image = torch.nn.Parameter(normal(1, 3, 6, 7))
        self.points = gridwarp.torch.EmbeddingBag(8, 2, sparse=sparse, dtype=torch.float64)

    def forward(self, indices):
        return gridwarp.grid_sample(self.image, self.points(indices)[:, None, None]).sin().mean()


def data_parallel(_):
    for sparse in False, True:
        model, alone = Model(sparse), Model(sparse)
        alone.load_state_dict(model.state_dict())
        parallel = torch.nn.parallel.DistributedDataParallel(model)
        for _step in range(2):
            batch = torch.randint(8, (6, 3))
            parallel(batch.chunk(2)[dist.get_rank()]).backward()
            alone(batch).backward()
            assert_same_to_rounding(
                *([p.grad.to_dense() for p in each.parameters()] for each in (model, alone))
            )


def parallel_tables(_):
    offsets = torch.tensor([0, 1, 2])
    own = torch.tensor([dist.get_rank(), 2])
    ordinary = gridwarp.torch.EmbeddingTables([(3, 2), (4, 1)])
    parallel = torch.nn.parallel.DistributedDataParallel(ordinary)
    parallel(own, offsets).sum().backward()
    assert ordinary.weights[0].grad[:, 0].tolist() == [0.5, 0.5, 0]

    updating = gridwarp.torch.EmbeddingTables([(3, 2), (4, 1)], optimizer="sgd")
    with pytest.raises(RuntimeError, match="would drift apart"):
        torch.nn.parallel.DistributedDataParallel(updating)(own, offsets)
    updating.is_replicated = False
    before = updating.weights[0].clone()
    updating(own, offsets).sum().backward()
    assert (updating.weights[0] != before).any(1).tolist() == [own[0] == row for row in range(3)]


def test_two_processes_give_what_one_does(tmp_path):
    loopback = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    ranks = [
        subprocess.Popen(
            [sys.executable, __file__, str(rank), tmp_path / "store"], env=os.environ | loopback
        )
        for rank in range(2)
    ]
    try:
        assert [rank.wait(600) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


if __name__ == "__main__":
    dist.init_process_group("gloo", f"file://{sys.argv[2]}", rank=int(sys.argv[1]), world_size=2)
    torch.manual_seed(0)
    # First, so that tracing has to register the rules by itself.
    for check in compiled_sharding, sharded_sampling, sharded_bags, data_parallel, parallel_tables:
        check(init_device_mesh("cpu", (2,)))
    dist.barrier()
    # Gloo's threads outlive destroy_process_group(), and one that drops a tensor while the
    # interpreter shuts down aborts the process. So this ends as multiprocessing's workers do.
    os._exit(0)
