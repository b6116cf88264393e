"""A basis in which all of a linear system's matrices are block triangular, with next to nothing above the diagonal.

The growth rate is then the worst of the blocks', and a defective family has become one that is not.
"""

import itertools
from fractions import Fraction

import numpy as np
from flint import fmpq, fmpq_mat, fmpz, fmpz_mat

from lyapswitch.core.deadline import check_time
from lyapswitch.core.expressions.graph import ONE, linear_form
from lyapswitch.core.questions.growth_rate import Basis
from lyapswitch.core.rates.matrices import Matrix, balls, doubles

MOST_STATES = 64  # past which no subspace is looked for
SHRINK = 2**72  # between one block's basis and the next


def triangular_basis(matrices: list[Matrix]) -> tuple[Basis, list[int]]:
    """The basis, and the sizes of the blocks. Subspaces are found in exact arithmetic, so they are rational ones."""
    n, random = len(matrices[0]), np.random.default_rng(0)
    scales = _balance(np.abs([doubles(balls(matrix))[0] for matrix in matrices]).sum(axis=0))
    flag, sizes = _flag(_generators(matrices), n, random) if n <= MOST_STATES else (fmpq_mat(n, n), [n])
    if len(sizes) == 1:
        return [list(map(Fraction, row)) for row in np.diag(scales).tolist()], sizes
    for _ in range(2):  # orthonormal in the balanced states; a triangular factor keeps the subspaces
        columns = np.array(flag.tolist(), float) / scales[:, None]
        flag *= _exact(np.triu(np.linalg.inv(np.linalg.qr(columns, "r"))))
    owner = np.repeat(np.arange(len(sizes)), sizes).tolist()
    return [
        [Fraction(int(x.p), int(x.q) * SHRINK**k) for x, k in zip(row, owner, strict=True)] for row in flag.tolist()
    ], sizes


def _exact(matrix: np.ndarray) -> fmpq_mat:
    return fmpq_mat([[fmpq(*entry.as_integer_ratio()) for entry in row] for row in matrix.tolist()])


def _balance(sizes: np.ndarray) -> np.ndarray:
    """Powers of two for the states' units, in which each row is about as large as its column."""
    sizes, scales = np.nan_to_num(sizes - np.diag(np.diag(sizes))), np.ones(len(sizes))
    for _, k in itertools.product(range(8), range(len(sizes))):
        row, column = sizes[k] @ scales / scales[k], sizes[:, k] @ (scales[k] / scales)
        if row and column:
            scales[k] *= 2.0 ** np.trunc(np.log2(row / column) / 2)
    return scales


def _generators(matrices: list[Matrix]) -> list[fmpq_mat]:
    """Rational matrices, of which each given one is a combination: one for each irrational term that it holds."""
    n, found = len(matrices[0]), {}
    for (k, matrix), i, j in itertools.product(enumerate(matrices), range(n), range(n)):
        constant, terms = linear_form(matrix[i][j])
        for term, weight in (terms | {ONE: constant}).items():
            if (k, term) not in found:
                found[k, term] = fmpq_mat(n, n)
            found[k, term][i, j] = fmpq(*weight.as_integer_ratio())
    return list(found.values())


def _flag(generators: list[fmpq_mat], n: int, random: np.random.Generator) -> tuple[fmpq_mat, list[int]]:
    """A basis whose first columns, up to the end of any block, span a subspace that every generator keeps."""
    if n == 1 or (rows := _subspace(generators, n, random)) is None:
        return _exact(np.eye(n)), [n]
    size, pivots = len(rows), {next(j for j, entry in enumerate(row) if entry) for row in rows}
    basis = fmpq_mat(rows + [[int(i == j) for j in range(n)] for i in range(n) if i not in pivots]).transpose()
    changed, inner, sizes = [basis.solve(matrix * basis).tolist() for matrix in generators], fmpq_mat(n, n), []
    for start, stop in ((0, size), (size, n)):
        parts = [fmpq_mat([row[start:stop] for row in matrix[start:stop]]) for matrix in changed]
        part, found = _flag(parts, stop - start, random)
        sizes += found
        for i, j in itertools.product(range(stop - start), repeat=2):
            inner[start + i, start + j] = part[i, j]
    return basis * inner, sizes


def _subspace(generators: list[fmpq_mat], n: int, random: np.random.Generator) -> list[list[fmpq]] | None:
    """Rows in echelon form that span a proper invariant subspace, by Parker's MeatAxe.

    Any such subspace meets the kernel of f(M) for some irreducible factor f of the characteristic polynomial of any
    combination M of the generators.
    """

    def combination() -> fmpq_mat:
        return sum((matrix * int(random.integers(-30, 31)) for matrix in generators), fmpq_mat(n, n))

    element = combination() + combination() * combination()
    for factor, _ in element.charpoly().factor()[1]:
        if factor.degree() == n:
            return None
        value, one = fmpq_mat(n, n), _exact(np.eye(n))
        for coefficient in factor.coeffs()[::-1]:
            check_time()
            value = value * element + one * coefficient
        kernel, count = fmpz_mat(value.numer_denom()[0]).nullspace()
        for vector in kernel.transpose().tolist()[:count]:
            if len(rows := _spanned(generators, vector)) < n:
                return rows
    return None


def _spanned(generators: list[fmpq_mat], vector: list[fmpz]) -> list[list[fmpq]]:
    """The least invariant subspace that holds the vector."""
    rows, rank = fmpq_mat([vector]), 0
    while rank < rows.nrows():
        check_time()
        rank, images = rows.nrows(), [rows, *(rows * matrix.transpose() for matrix in generators)]
        echelon, found = fmpq_mat([row for image in images for row in image.tolist()]).rref()
        rows = fmpq_mat(echelon.tolist()[:found])
    return rows.tolist()
