"""Solves a positive definite system to the last bit, so that the result does not show which BLAS factored it."""

import math

import numpy as np
import scipy.linalg

_MOST_ROUNDS = 12
_BLOCK_CELLS = 1 << 15


def refined_solution(matrix: np.ndarray, right: np.ndarray, factor: np.ndarray | None = None) -> np.ndarray:
    """The matrix's condition number should be below about 1e13. `factor` is its lower Cholesky factor, if known."""
    if factor is None:
        factor = scipy.linalg.cholesky(matrix.T, lower=True, check_finite=False)

    def solve(residual: np.ndarray) -> np.ndarray:
        return scipy.linalg.cho_solve((factor, True), residual, check_finite=False)

    solution = solve(right)
    size = last = float(np.abs(solution).max())
    for _ in range(_MOST_ROUNDS if size else 0):
        correction = solve(_residual(matrix, solution, right))
        solution += correction
        change = float(np.abs(correction).max())
        # Errors shrink geometrically, so this estimates the one that is left.
        if change / last * change <= 2.0**-56 * size:
            break
        last = change
    return solution


def _residual(matrix: np.ndarray, solution: np.ndarray, right: np.ndarray) -> np.ndarray:
    """right - matrix · solution, with about 38 more bits than float64 has.

    Both factors are cut into slices so short that the products of the leading ones are exact in any order of summation.
    """
    bits, outputs = (52 - len(matrix).bit_length()) // 2, solution.shape[1]
    x1, x2, x3 = _slices(solution, float(np.abs(solution).max()), bits)
    for_first, for_second = np.hstack([x1, x2, x3]), np.hstack([x1, x2 + x3])
    largest, rows = float(matrix.diagonal().max()), max(8, _BLOCK_CELLS // len(matrix))
    products = np.empty((len(matrix), 6 * outputs))
    for start in range(0, len(matrix), rows):
        first, second, third = _slices(matrix[start : start + rows], largest, bits)
        products[start : start + rows] = np.hstack([first @ for_first, second @ for_second, third @ solution])
    total, lost = right, np.zeros_like(right)
    for term in np.hsplit(-products, 6):  # Knuth's two-sum keeps what each addition rounds away
        rounded = total + term
        taken = rounded - total
        lost += (total - (rounded - taken)) + (term - taken)
        total = rounded
    return total + lost


def _slices(values: np.ndarray, largest: float, bits: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Three arrays that add up to `values` exactly. The first two are whole multiples of a step, `bits` long."""
    rounder = math.ldexp(1.5, math.frexp(largest)[1] + 52 - bits)
    first = values + rounder
    first -= rounder
    rest, rounder = values - first, math.ldexp(rounder, -bits)
    second = rest + rounder
    second -= rounder
    rest -= second
    return first, second, rest
