"""Telling weights that have been trained from a random start.

The usual initialisers draw a matrix's entries independently, or make its rows orthogonal, so the signs in two rows
agree no more often than by chance. Training makes rows resemble each other.
"""

from collections.abc import Sequence

from torch import Tensor

LEAST_SIDE, ROWS, COLUMNS = 8, 256, 2048
"""A matrix with a side under the first shows too little. A large one is sampled down to the other two."""
SIGNIFICANT, SUGGESTIVE = 8.0, 4.0
"""A matrix over the first is trained. Beside such a one, the second counts towards a majority: small ones show less."""


def resemblance(matrix: Tensor) -> Tensor:
    """The mean squared correlation of the rows' signs, in standard deviations above that of independent rows."""
    if matrix.shape[0] > matrix.shape[1]:
        matrix = matrix.T
    sample = matrix[:: 1 + (matrix.shape[0] - 1) // ROWS, :: 1 + (matrix.shape[1] - 1) // COLUMNS].float()
    signs = (sample - sample.flatten().sort().values[sample.numel() // 2]).sign()
    rows, columns = signs.shape
    correlations = (signs @ signs.T).float().fill_diagonal_(0)
    return (correlations.square().sum() / (rows * (rows - 1) * columns) - 1) * rows / 2


def pretrained(weights: Sequence[Tensor]) -> list[bool]:
    """Which of the tensors have been trained. This waits for the device.

    If most matrices show training, all tensors count: a trained network has vectors, and matrices that look random.
    """
    matrices = {i: tensor.flatten(1) for i, tensor in enumerate(weights) if tensor.ndim > 1}
    scores = {i: resemblance(matrix).item() for i, matrix in matrices.items() if min(matrix.shape) >= LEAST_SIDE}
    trained = {i for i, score in scores.items() if score > SIGNIFICANT}
    most = bool(trained) and 2 * sum(score > SUGGESTIVE for score in scores.values()) > len(scores)
    return [most or i in trained for i in range(len(weights))]
