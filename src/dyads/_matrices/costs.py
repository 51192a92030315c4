"""The one table of costs, in rough seconds on two cores. Only their ratios matter to a plan.

Each figure is for one unit of the work that its comment names. The matrix is m x n, k vectors are
wanted, a block has w of them, and a Krylov basis has b.
"""

# Dense data in memory
DENSE_SWEEP = 2.5e-10  # a cell, in a fused sweep by the kernels
UNCOMPILED_SLOWNESS = 3.0  # of the same sweep by BLAS
COMPLEX_SLOWNESS = 4  # of a product
GRAM_PRODUCT = 1.3e-11  # m n^2, for A^H A
SINGLE_GRAM = 0.55  # of that, from float32 products
GRAM_PACKING = 5e-10  # a cell, on its way there
BLOCK_COPY = 2e-9  # a cell that is copied into a dense block
PRODUCT = 2e-11  # a multiply-add of a general product

# Sparse data in memory
SPARSE_SWEEP = 1.3e-9  # an entry, while the side that is reached through indices is in cache
SPARSE_CACHE_MISS = 4e-9  # an entry, on top of that, once it is not
SPARSE_CACHED_SIDE = 3e5  # the length of that side at which half of the entries miss
SPARSE_SWEEP_UNCOMPILED = 1.2e-8  # an entry
SPARSE_VECTORS = 2e-8  # m + n
SPARSE_PAIR_CACHED, SPARSE_PAIR = 2e-10, 8e-10  # two entries of a row, for A^H A
SPARSE_PAIR_UNCOMPILED = 5e-9
SPARSE_GRAM_CELL = 1e-8  # n^2
PANEL_CELL, PANEL_GRAM_CELL = 3e-11, 5e-9  # an entry times a cell of a dense panel, and n^2
CSR_PIECES, CSC_PIECES = 3e-9, 1.5e-8  # an entry that is copied into a piece of rows
DENSIFYING = 1e-9  # a cell

# An operator. These are guesses: the cost of the user's code is unknown.
OPERATOR_CALL = 1e-4  # a vector
OPERATOR_VECTORS = 2e-7  # m + n, for each vector

# Chunks on a disk or on a cluster
DISK_BYTE = 2.5e-10  # on a solid-state disk
CHUNKED_PASS = 2e-3
CHUNKED_DENSE_SWEEP = 4e-11  # m n w
CHUNKED_SPARSE_SWEEP = 4e-10  # an entry, for each vector
CHUNKED_SPARSE_PAIR = 1.6e-9  # two entries of a row of average length

# A GPU
DEVICE_CALL = 1e-3
DEVICE_BYTE = 1e-12
DEVICE_GRAM_CELL = 1e-11  # m n
DEVICE_GRAM_PRODUCT = 6e-14  # m n^2
CPU_DEVICE_SLOWNESS = 100  # of a tensor that is not on a GPU

# Anywhere outside memory
PLACED_BLOCKS = 0.1  # so that QR is never instant: a Gram matrix takes fewer passes
PLACED_ITERATION = 200  # the sweeps that iterating to a least-squares solution takes

# Factorisations in memory
COMPLEX_FACTORING = 3  # times the real one
HOUSEHOLDER = 1.5e-10  # m n^2
SQUARE_SVD = 3e-10  # n^3
EIGENVECTORS = 1.5e-10  # n^3
FEW_EIGENVECTORS = 1e-10  # n^3, with the proof
DEFINITENESS = 1e-11  # n^3, for that proof alone
NORMAL_EQUATIONS = 2e-10  # n^3, with the rank and the inverse factor
WIDE_PRODUCTS, WIDE_CELL, WIDE_SQUARE = 2e-10, 3e-8, 6e-10  # least squares: m^2 n, m n and m^3
CHOLESKY = 1e-10  # n^3, or m n^2 with the Gram matrix, for the searches of subsets

# Lanczos, and the check of its answer
LANCZOS_CALLS = 3e-4  # a step
ORTHOGONALISING, ORTHOGONALISING_UNCOMPILED = 1e-10, 2e-10  # n w b
LANCZOS_PROJECTION = 1e-9  # b^2 w for a step, and b^3 for the restarts
RITZ_CALLS, RITZ_CELL, RITZ_VALUES = 2e-4, 1e-7, 2e-10  # one look: fixed, b^2 and b^3
CHECK_LONG, CHECK_SHORT = 5e-11, 3e-11  # m k^2 and k^3

# Enumerating subsets
PAIR, PAIR_THROUGH_STORAGE = 2e-9, 5e-9  # two columns, beyond their product
SUBSET_PREFIX = 4e-8  # a choice of all the columns but the last
SUBSET_COLUMN = 1.25e-10  # a column of a whole subset
