"""Many tables on a device, where they go one by one."""

import pytest
import torch
import torch.nn.functional as F
from tolerance import assert_same_to_rounding

import gridwarp

INDICES, OFFSETS = torch.tensor([1, 4, 1, 0, 2, 2, 9]), torch.tensor([0, 3, 3, 4, 6])


def in_pytorch(tables, weights):
    parts = (slice(0, 3), torch.tensor([0, 3])), (slice(3, 6), torch.tensor([0, 1]))
    pooled = [
        F.embedding_bag(INDICES[own], table, starts, mode="sum", per_sample_weights=weights[own])
        for table, (own, starts) in zip(tables, parts, strict=True)
    ]
    return torch.cat(pooled, 1)


@pytest.mark.parametrize("optimizer", [None, "sgd", "adagrad", "rowwise_adagrad"])
def test_tables_train(resident, optimizer):
    tables = [torch.randn(5, 3, requires_grad=True), torch.randn(3, 8, requires_grad=True)]
    weights, upstream = torch.randn(7, requires_grad=True), torch.randn(2, 11)
    expected = in_pytorch(tables, weights)
    expected.backward(upstream)

    module = gridwarp.torch.EmbeddingTables.from_pretrained(
        [resident.put(table.clone()) for table in tables], optimizer=optimizer, lr=0.5
    )
    own_weights = resident.put(weights, True)
    output = module(resident.put(INDICES), resident.put(OFFSETS), own_weights)
    output.backward(resident.put(upstream))
    assert_same_to_rounding(output.cpu(), expected)
    assert_same_to_rounding(own_weights.grad.cpu(), weights.grad)
    for ours, table in zip(module.weights, tables, strict=True):
        if optimizer is None:
            assert_same_to_rounding(ours.grad.cpu(), table.grad)
            continue
        squares = table.grad.square()
        sums = {"sgd": torch.ones(()), "adagrad": squares}.get(optimizer, squares.mean(1, True))
        assert_same_to_rounding(ours.cpu(), table - 0.5 * table.grad / (sums.sqrt() + 1e-10))


def test_a_quantized_table_is_refused_by_name(device):
    table = gridwarp.QuantizedTable(device.put(torch.zeros(10, 12, dtype=torch.uint8)), 8)
    indices, offsets = device.put(INDICES), device.put(OFFSETS)
    with pytest.raises(ValueError, match="only the CPU can read a quantized table"):
        gridwarp.embedding_bag(indices, table, offsets, device=device.argument)
    if device.argument is None:
        with pytest.raises(ValueError, match="only the CPU can read a quantized table"):
            gridwarp.embedding_bags(indices, [table, table], offsets)
