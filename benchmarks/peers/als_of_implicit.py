"""implicit's default ALS, as the outside ranker: python -m benchmarks.peers.als_of_implicit FILE

FILE holds the arrays `users` and `items`. It is replaced by the factors and each user's top 100.
"""

import sys

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

with np.load(sys.argv[1]) as given:
    matrix = csr_matrix(
        (np.ones(len(given["users"]), np.float32), (given["users"], given["items"]))
    )
with threadpool_limits(1, "blas"):
    model = AlternatingLeastSquares(random_state=0)
    model.fit(matrix, show_progress=False)
    top, scores = model.recommend(np.arange(matrix.shape[0]), matrix, 100)
np.savez(sys.argv[1], top=top, scores=scores, users=model.user_factors, items=model.item_factors)
